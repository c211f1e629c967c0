"""The built-in rules, in the notation that users have."""

from __future__ import annotations

from formulaic_bayes.errors import UsageError, suggest

_TEXT = """
rule bandit(reward) {
  # The delta rule (Rescorla and Wagner 1972), with a softmax.
  param alpha in (0, 1)
  param tau > 0
  state V[option] = 0
  choose softmax(V / tau)
  let error = reward - V[choice]
  V[choice] += alpha * error
}

rule dual_rate(reward) {
  # One rate for outcomes better than expected, and one for worse (Frank et al. 2007).
  param alpha_gain in (0, 1)
  param alpha_loss in (0, 1)
  param tau > 0
  state V[option] = 0
  choose softmax(V / tau)
  let error = reward - V[choice]
  V[choice] += where(error > 0, alpha_gain, alpha_loss) * error
}

rule reward_punishment(gain, loss) {
  # Separate systems with a lapse (Seymour et al. 2012; Aylward et al. 2019).
  # An option that is not chosen is updated as if it had paid nothing.
  param alpha_gain in (0, 1)
  param alpha_loss in (0, 1)
  param reward > 0
  param punishment > 0
  param lapse in (0, 1)
  state R[option] = 0
  state P[option] = 0
  choose (1 - lapse) * softmax(R + P) + lapse / n_options
  let gain_error = reward * gain - R[choice]
  let loss_error = -punishment * abs(loss) - P[choice]
  R += alpha_gain * (reward * gain * (option == choice) - R)
  P += alpha_loss * (-punishment * abs(loss) * (option == choice) - P)
}

rule reward_punishment_decay(gain, loss) {
  # Options that are not chosen fade at a rate of their own (Aylward et al. 2019).
  param alpha_gain in (0, 1)
  param alpha_loss in (0, 1)
  param reward > 0
  param punishment > 0
  param lapse in (0, 1)
  param decay in (0, 1)
  state R[option] = 0
  state P[option] = 0
  choose (1 - lapse) * softmax(R + P) + lapse / n_options
  let gain_error = reward * gain - R[choice]
  let loss_error = -punishment * abs(loss) - P[choice]
  R += where(option == choice, alpha_gain * gain_error, -decay * R)
  P += where(option == choice, alpha_loss * loss_error, -decay * P)
}

rule perseveration(reward) {
  # The delta rule, with a bonus for repeating the last choice (Gershman 2016).
  param alpha in (0, 1)
  param tau > 0
  param stickiness
  state V[option] = 0
  state last[option] = 0
  choose softmax(V / tau + stickiness * last)
  let error = reward - V[choice]
  V[choice] += alpha * error
  last = option == choice
}

rule fictitious(reward) {
  # The other option is taken to have paid the opposite (Glascher et al. 2009),
  # so a loss must be negative. `bias` favours the option with the highest code.
  param alpha in (0, 1)
  param tau > 0
  param bias
  state V[option] = 0
  choose softmax(V / tau + bias * (option == max(option)))
  let error = reward - V[choice]
  V += alpha * (where(option == choice, reward, -reward) - V)
}

rule kalman(reward) {
  # Payoffs drift round a centre (Daw et al. 2006). Only ratios of variances affect
  # choices, so `drift` and `uncertainty` are in units of the payoff noise's variance.
  param retention in (0, 1)
  param centre
  param drift > 0
  param uncertainty > 0
  param tau > 0
  state V[option] = centre
  state variance[option] = uncertainty
  choose softmax(V / tau)
  let error = reward - V[choice]
  let rate = variance[choice] / (variance[choice] + 1)
  V[choice] += rate * error
  variance[choice] *= 1 - rate
  V = retention * V + (1 - retention) * centre
  variance = retention^2 * variance + drift
}

rule go_nogo(reward, cue) {
  # A cue's value pushes towards acting (Guitart-Masip et al. 2012). Option 1 is go.
  param alpha in (0, 1)
  param sensitivity > 0
  param bias
  param pavlovian
  param lapse in (0, 1)
  state Q[cue, option] = 0
  state V[cue] = 0
  let weight = Q[cue, option] + (option == 1) * (bias + pavlovian * V[cue])
  choose (1 - lapse) * softmax(weight) + lapse / n_options
  let error = sensitivity * reward - Q[cue, choice]
  Q[cue, choice] += alpha * error
  V[cue] += alpha * (sensitivity * reward - V[cue])
}

rule pvl_delta(gain, loss, payscale=100) {
  # Prospect valence learning, for the Iowa gambling task (Ahn et al. 2008).
  param alpha in (0, 1)
  param shape in (0, 2)
  param aversion in (0, 10)
  param consistency in (0, 5)
  state V[option] = 0
  choose softmax((3^consistency - 1) * V)
  let net = (gain - abs(loss)) / payscale
  let utility = where(net < 0, -aversion, 1) * abs(net)^shape
  let error = utility - V[choice]
  V[choice] += alpha * error
}

rule orl(gain, loss, payscale=100) {
  # Outcome-representation learning, for the Iowa gambling task (Haines et al. 2018).
  param alpha_gain in (0, 1)
  param alpha_loss in (0, 1)
  param decay in (0, 5)
  param frequency
  param perseverance
  state V[option] = 0
  state F[option] = 0
  state last[option] = 0
  choose softmax(V + frequency * F + perseverance * last)
  let net = (gain - abs(loss)) / payscale
  let rate = where(net >= 0, alpha_gain, alpha_loss)
  let other_rate = where(net >= 0, alpha_loss, alpha_gain)
  let error = net - V[choice]
  V[choice] += rate * error
  F += where(option == choice, rate * (sign(net) - F),
             other_rate * (-sign(net) / (n_options - 1) - F))
  last[choice] = 1
  last /= 3^decay
}
"""

BUILT_IN = {text.split()[1].partition("(")[0]: text for text in _TEXT.strip().split("\n\n")}


def rule_text(name: str) -> str:
    """A built-in rule's definition, to read, or to copy into a formula and change."""
    if name not in BUILT_IN:
        remedy = suggest(str(name), BUILT_IN, "rules")
        raise UsageError(f"There is no built-in rule `{name}`.", remedy=remedy)
    return BUILT_IN[name]
