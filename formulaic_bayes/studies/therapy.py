"""A trial of group therapy with rolling admission, after Burgette and Paddock (2017)."""

from __future__ import annotations

import numpy as np
import pandas as pd

from formulaic_bayes.backend.draws import check_whole, chosen_seed


def rolling_groups(
    treated: int = 100,
    controls: int = 100,
    sessions: int = 50,
    *,
    stay: tuple[int, int] = (4, 8),
    effects: tuple[float, float] = (0.2, 0.5),
    persistence: float = 0.75,
    session_sd: float = 0.5,
    seed: int | None = None,
) -> pd.DataFrame:
    """One row a client: `client`, `treat`, a standard normal `baseline`, `sessions` and `drinks`.

    Each treated client attends a run of consecutive sessions, of a length within `stay`. Each
    session has two effects, independent AR(1) series from zero with innovation sd `session_sd`.
    With m the mean effect of a client's sessions, and `effects` the pair (a, b),

        P(drinks > 0) = Φ(a treat + 0.3 baseline + m₁)
        log drinks    ~ normal(b treat + 0.3 baseline + m₂, 1), where drinks > 0.
    """
    for name, value, least in (
        ("treated", treated, 1), ("controls", controls, 0), ("stay[0]", stay[0], 1),
        ("stay[1]", stay[1], stay[0]), ("sessions", sessions, stay[1]),
    ):  # fmt: skip
        check_whole(name, value, least)
    generator = np.random.default_rng(chosen_seed(seed))
    of_session = generator.normal(0, session_sd, (sessions, 2))
    for session in range(1, sessions):
        of_session[session] += persistence * of_session[session - 1]
    lengths = generator.integers(*stay, treated, endpoint=True)
    starts = generator.integers(0, sessions - lengths, endpoint=True)
    attended = [
        np.arange(start, stop) for start, stop in zip(starts, starts + lengths, strict=True)
    ]

    clients = treated + controls
    baseline = generator.normal(size=clients).round(2)
    latent = 0.3 * baseline[:, None] + generator.normal(size=(clients, 2))
    latent[:treated] += np.add(effects, [of_session[run].mean(axis=0) for run in attended])
    return pd.DataFrame(
        {
            "client": np.arange(1, clients + 1),
            "treat": np.repeat([1, 0], [treated, controls]),
            "baseline": baseline,
            "sessions": [";".join(map(str, run + 1)) for run in attended] + [None] * controls,
            "drinks": np.where(latent[:, 0] > 0, np.exp(latent[:, 1]), 0),
        }
    )
