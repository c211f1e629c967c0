"""A trial of group therapy with rolling admission, after Burgette and Paddock (2017)."""

from __future__ import annotations

import numpy as np
import pandas as pd

from formulaic_bayes.validation import check_whole, chosen_seed


def rolling_groups(
    treated: int = 100,
    controls: int = 100,
    sessions: int = 50,
    *,
    stay: tuple[int, int] = (4, 8),
    effects: tuple[float, float] = (0.2, 0.5),
    persistence: float = 0.75,
    session_sd: float = 0.5,
    latest_start: int | None = None,
    covariates: int | None = None,
    coefficient_sds: tuple[float, float] = (0.1, 0.2),
    seed: int | None = None,
) -> pd.DataFrame:
    """One row a client: `client`, `treat`, a standard normal `baseline`, `sessions` and `drinks`.

    Each treated client attends a run of consecutive sessions, of a length within `stay`. Each
    session has two effects, independent AR(1) series from zero with innovation sd `session_sd`.
    With m the mean effect of a client's sessions, and `effects` the pair (a, b),

        P(drinks > 0) = Φ(a treat + 0.3 baseline + m₁)
        log drinks    ~ normal(b treat + 0.3 baseline + m₂, 1), where drinks > 0.

    A run starts at any session that leaves it room, up to `latest_start`. With `covariates=k`,
    standard normal `x1` to `xk` take the place of `baseline`; their coefficients and the intercept
    are drawn for each table, with the two parts' `coefficient_sds`. `attrs["parameters"]` has the
    true coefficients, labelled as a hurdle model's.
    """
    for name, value, least in (
        ("treated", treated, 1), ("controls", controls, 0), ("stay[0]", stay[0], 1),
        ("stay[1]", stay[1], stay[0]), ("sessions", sessions, stay[1]),
        ("latest_start", sessions if latest_start is None else latest_start, 1),
        ("covariates", covariates or 0, 0),
    ):  # fmt: skip
        check_whole(name, value, least)
    generator = np.random.default_rng(chosen_seed(seed))
    of_session = generator.normal(0, session_sd, (sessions, 2))
    for session in range(1, sessions):
        of_session[session] += persistence * of_session[session - 1]
    lengths = generator.integers(*stay, treated, endpoint=True)
    latest = np.minimum(sessions - lengths, (latest_start or sessions) - 1)
    starts = generator.integers(0, latest, endpoint=True)
    attended = [
        np.arange(start, stop) for start, stop in zip(starts, starts + lengths, strict=True)
    ]

    clients = treated + controls
    names = ["baseline"] if covariates is None else [f"x{at + 1}" for at in range(covariates)]
    columns = generator.normal(size=(clients, len(names))).round(2)
    coefficients = np.array([[0, 0], [0.3, 0.3]])
    if covariates is not None:
        coefficients = generator.normal(0, coefficient_sds, (covariates + 1, 2))
    latent = coefficients[0] + columns @ coefficients[1:] + generator.normal(size=(clients, 2))
    latent[:treated] += np.add(effects, [of_session[run].mean(axis=0) for run in attended])
    table = pd.DataFrame(
        {
            "client": np.arange(1, clients + 1),
            "treat": np.repeat([1, 0], [treated, controls]),
            **dict(zip(names, columns.T, strict=True)),
            "sessions": [";".join(map(str, run + 1)) for run in attended] + [None] * controls,
            "drinks": np.where(latent[:, 0] > 0, np.exp(latent[:, 1]), 0),
        }
    )
    table.attrs["parameters"] = {"sigma": 1.0} | {
        f"{part}.{term}": float(value)
        for term, pair in zip(["treat", "Intercept", *names], [effects, *coefficients], strict=True)
        for part, value in zip(("any", "amount"), pair, strict=True)
    }
    return table
