"""How a gradient's cost and a fit's memory grow with the sessions of a rolling-groups trial.

    python benchmarks/scaling.py            the gradient, at 200 and 2,000 sessions
    python benchmarks/scaling.py --fit      a whole fit at 2,000, with its peak memory

There are five clients a session, half of them treated.
"""

import argparse
import resource
import time

import jax
import numpy as np

import formulaic_bayes as fb
from formulaic_bayes.codegen.compiling import precision
from formulaic_bayes.inference.chains import Chain, Run
from formulaic_bayes.inference.programs import Programs

FORMULA = (
    "drinks ~ hurdle(probit, lognormal) + treat + baseline + mm(sessions, var=2, stationary={})"
)


def model(sessions, stationary):
    trial = fb.rolling_groups(sessions * 5 // 2, sessions * 5 // 2, sessions, seed=1)
    return fb.Model(FORMULA.format(stationary), trial)


def microseconds_a_gradient(built):
    """The sampler's own program, over steps too short to turn; the best of several runs."""
    with precision():
        advance, tuning = Programs(built.planned, built.emitted).advance(1)
        data = jax.device_put(dict(built.emitted.data))
        start = Chain.at(np.zeros(len(tuning.mass.scale)), 1.0, np.zeros(2, np.uint32), 0)
        chain, _ = advance(data, tuning, [start], Run.evaluate())
        timings = []
        for _ in range(7):
            began = time.perf_counter()
            _, (trace,) = advance(data, tuning, chain, Run(4, 1e-6, 0.0, 6))
            steps = trace.statistics[:, tuning.statistics.index("n_steps")].sum()
            timings.append(1e6 * (time.perf_counter() - began) / steps)
    return min(timings)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument(
        "--fit", choices=["true", "false"], nargs="?", const="false", help="stationary?"
    )
    options = parser.parse_args()
    if options.fit:
        began = time.perf_counter()
        fit = model(2000, options.fit).fit(seed=1, quiet=True)
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
        print(f"{time.perf_counter() - began:.0f} s, peak {peak:.2f} GB. {fit.verdict}")
        return
    for stationary in ("true", "false"):
        small, large = (microseconds_a_gradient(model(n, stationary)) for n in (200, 2000))
        print(f"stationary={stationary}: {small:.0f} and {large:.0f} µs, ratio {large / small:.1f}")


if __name__ == "__main__":
    main()
