"""A case-control bandit study under shared and separate priors, and then a rule of your own."""

import formulaic_bayes as fb

SHARED = "choice ~ bandit(reward, trial=trial, options=4) + pool(subject, dist=beta)"
SEPARATE = "choice ~ bandit(reward, trial=trial, options=4) + pool(subject, by=group, dist=beta)"
FORGETFUL = """
rule forgetful(reward) {
  param alpha in (0, 1);  param forgetting in (0, 1);  param tau > 0
  state V[option] = 0
  choose softmax(V / tau)
  let error = reward - V[choice]
  V += where(option == choice, alpha * error, -forgetting * V)
}
choice ~ forgetful(reward, trial=trial) + pool(subject, by=group, dist=beta)
forgetting ~ . - pool(subject, by=group, dist=beta)     # one value for everyone
"""

# Short sessions are where the two priors differ most.
schedule = fb.drifting_schedule(trials=60, options=4, seed=1)
design = fb.blank_trials({"case": 25, "control": 25}, trials=60)
truth = {"alpha.mean[case]": 0.55, "alpha.mean[control]": 0.35, "tau.mean": 0.2, "*.spread": 15}
study = fb.Model(SEPARATE, design).simulate(truth, schedule=schedule, seed=1)

alphas = [study.attrs["values"][f"alpha.value[{subject}]"] for subject in range(1, 51)]
print(f"These groups truly differ by {(sum(alphas[:25]) - sum(alphas[25:])) / 25:.3f}.")

fits = {"shared": fb.fit(SHARED, study, seed=1), "separate": fb.fit(SEPARATE, study, seed=1)}
for name, fit in fits.items():
    print(f"\nWith {name} priors:\n{fit.contrast('alpha', by='group')!r}")

# These agents forget nothing, so the new rule should find that, and predict no better.
fits["forgetful"] = fb.fit(FORGETFUL, study, seed=1)
print(fits["forgetful"].summary("forgetting"))
print(fb.compare(fits))

separate = fits["separate"]
print(separate.states().head())
separate.plot_subjects().savefig("subjects.png")
separate.plot_choices(schedule).savefig("choices.png")
