"""Broccoli and Cavrini's three models of a health questionnaire, and a valid comparison of them."""

import formulaic_bayes as fb

ITEMS = "hrqol =~ pcm(mobility, selfcare, activities, pain, anxiety)"
THRESHOLDS = "prior *.threshold ~ normal(0, 10)"
VAS = "prior vas.difficulty ~ normal(0, 10); prior vas.sigma ~ inv_gamma(10, 10)"
MIXED = f"{ITEMS} + continuous(vas, slope=1); {THRESHOLDS}; {VAS}"
MODELS = {
    "partial credit": f"{ITEMS}; hrqol ~ normal(sd=1); {THRESHOLDS}",
    "with vas": f"{MIXED}; hrqol ~ normal(sd=1)",
    "skewed": f"{MIXED}; hrqol ~ skew_normal(sd=1)",
}

data = fb.questionnaire(1000, delta=-0.9, seed=1)
fits = {name: fb.fit(formula, data, seed=1) for name, formula in MODELS.items()}
skewed = fits["skewed"]
print(skewed.summary(extra=True).round(3).to_string())

# The visual analogue scale tells apart people who have no problem on any of the five items.
untroubled = data[(data.loc[:, "mobility":"anxiety"] == 2).all(axis=1)].sort_values("vas")
three = untroubled.iloc[[0, len(untroubled) // 2, -1]]
for name, fit in fits.items():
    print(f"\n{name}: {fit.dic(conditional=True)}")
    print(three[["vas"]].join(fit.scores(three)).round(2))

# The first DIC leaves vas out, so it cannot be set beside the others. With vas as a response that
# the trait does not affect, all three models score the same answers.
fits["partial credit"] = fb.fit(MODELS["partial credit"] + "; vas ~ 1", data, seed=1)
ranking = fb.compare(fits)
print(ranking.round(2).to_string())

print(skewed.item_fit().round(2))
skewed.plot_items().savefig("items.png")
skewed.plot_information().savefig("information.png")
skewed.plot_person_item().savefig("person_item.png")
skewed.plot_trait().savefig("trait.png")
