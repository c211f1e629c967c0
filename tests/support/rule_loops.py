"""Each built-in rule as a plain loop over one run's trials, from its published equations.

A loop takes rows with `choice` counted from 0, and yields the probabilities before each choice.
"""

import math


def softmax(values):
    weights = [math.exp(value - max(values)) for value in values]
    return [weight / sum(weights) for weight in weights]


def lapsing(probabilities, lapse):
    return [(1 - lapse) * each + lapse / len(probabilities) for each in probabilities]


def bandit(rows, options, alpha, tau):
    yield from dual_rate(rows, options, alpha, alpha, tau)


def dual_rate(rows, options, alpha_gain, alpha_loss, tau):
    values = [0.0] * options
    for row in rows:
        yield softmax([value / tau for value in values])
        surprise = row.reward - values[row.choice]
        values[row.choice] += (alpha_gain if surprise > 0 else alpha_loss) * surprise


def reward_punishment(rows, options, alpha_gain, alpha_loss, reward, punishment, lapse, decay=None):
    good, bad = [0.0] * options, [0.0] * options
    for row in rows:
        yield lapsing(softmax([a + b for a, b in zip(good, bad, strict=True)]), lapse)
        for k in range(options):
            if k == row.choice:
                good[k] += alpha_gain * (reward * row.gain - good[k])
                bad[k] += alpha_loss * (punishment * row.loss - bad[k])
            else:
                good[k] *= 1 - (alpha_gain if decay is None else decay)
                bad[k] *= 1 - (alpha_loss if decay is None else decay)


reward_punishment_decay = reward_punishment


def perseveration(rows, options, alpha, tau, stickiness):
    values, previous = [0.0] * options, None
    for row in rows:
        yield softmax([values[k] / tau + stickiness * (k == previous) for k in range(options)])
        values[row.choice] += alpha * (row.reward - values[row.choice])
        previous = row.choice


def fictitious(rows, options, alpha, tau, bias):
    values = [0.0, 0.0]
    for row in rows:
        second = 1 / (1 + math.exp(-(values[1] - values[0]) / tau - bias))
        yield [1 - second, second]
        values[row.choice] += alpha * (row.reward - values[row.choice])
        values[1 - row.choice] += alpha * (-row.reward - values[1 - row.choice])


def kalman(rows, options, retention, centre, drift, uncertainty, tau):
    noise = 16.0
    means, variances = [centre] * options, [uncertainty * noise] * options
    for row in rows:
        yield softmax([mean / tau for mean in means])
        gain = variances[row.choice] / (variances[row.choice] + noise)
        means[row.choice] += gain * (row.reward - means[row.choice])
        variances[row.choice] *= 1 - gain
        means = [retention * mean + (1 - retention) * centre for mean in means]
        variances = [retention**2 * variance + drift * noise for variance in variances]


def go_nogo(rows, options, alpha, sensitivity, bias, pavlovian, lapse):
    """The first option is go."""
    actions, cues = {}, {}
    for row in rows:
        q, v = actions.setdefault(row.cue, [0.0, 0.0]), cues.get(row.cue, 0.0)
        go = 1 / (1 + math.exp(-(q[0] + bias + pavlovian * v - q[1])))
        yield lapsing([go, 1 - go], lapse)
        q[row.choice] += alpha * (sensitivity * row.reward - q[row.choice])
        cues[row.cue] = v + alpha * (sensitivity * row.reward - v)


def pvl_delta(rows, options, alpha, shape, aversion, consistency):
    values = [0.0] * options
    for row in rows:
        yield softmax([(3**consistency - 1) * value for value in values])
        net = (row.gain + row.loss) / 100
        utility = net**shape if net >= 0 else -aversion * (-net) ** shape
        values[row.choice] += alpha * (utility - values[row.choice])


def orl(rows, options, alpha_gain, alpha_loss, decay, frequency, perseverance):
    value, wins, habit = [0.0] * options, [0.0] * options, [0.0] * options
    forgetting = 3**decay - 1
    for row in rows:
        yield softmax(
            [value[k] + frequency * wins[k] + perseverance * habit[k] for k in range(options)]
        )
        net = (row.gain + row.loss) / 100
        sign = (net > 0) - (net < 0)
        own, other = (alpha_gain, alpha_loss) if net >= 0 else (alpha_loss, alpha_gain)
        for k in range(options):
            if k == row.choice:
                value[k] += own * (net - value[k])
                wins[k] += own * (sign - wins[k])
                habit[k] = 1 / (1 + forgetting)
            else:
                wins[k] += other * (-sign / (options - 1) - wins[k])
                habit[k] /= 1 + forgetting
