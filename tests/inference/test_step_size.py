import numpy as np

import formulaic_bayes as fb
from formulaic_bayes.codegen.compiling import precision
from formulaic_bayes.inference.chains import Run
from formulaic_bayes.inference.draws import Settings
from formulaic_bayes.inference.sampler import _Sampler
from formulaic_bayes.inference.workers import Workers


def test_a_step_size_at_which_nuts_misses_its_u_turns_is_avoided():
    table = {"g": np.arange(400) // 2, "y": np.random.default_rng(0).normal(size=400)}
    model = fb.Model("y ~ (1 | g); prior sigma = 1; prior g.sd = 1", table)
    with precision(), Workers(2, None, False) as workers:
        sampler = _Sampler(model.planned, Settings(1, chains=2), None, workers)
        chains = sampler._warm_up(sampler.chains, 0.8, 1, again=False)

        def steps(size):
            trace = sampler._warm(chains, Run(20, size, 0.0, 10))[1]
            return trace.statistics[..., sampler.tuning.statistics.index("n_steps")].mean()

        # Here 7 steps go less than half way round, and 15 more than all the way.
        assert steps(0.425) > 40
        sampler.step_size = 0.425
        assert steps(sampler._off_resonance(chains, 0.8)) < 16
