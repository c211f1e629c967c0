"""Files and other libraries' tables to a pandas frame."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd


@dataclass(frozen=True)
class Source:
    """A table as read. `lines` gives each row's line in its file, for error messages."""

    frame: pd.DataFrame
    lines: np.ndarray | None = None


def read(data: Any) -> Source:
    return Source(data if isinstance(data, pd.DataFrame) else pd.read_csv(data))
