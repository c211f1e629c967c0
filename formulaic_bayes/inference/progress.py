"""Progress bars, in a terminal or a notebook."""

from __future__ import annotations

import sys
import warnings
from typing import Any

_IN_NOTEBOOK = "ipykernel.zmqshell" in sys.modules

if _IN_NOTEBOOK:
    # Without ipywidgets this bar is text, which is no cause for a warning.
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "IProgress not found")
        from tqdm.auto import tqdm
else:
    from tqdm import tqdm


def progress_bar(progress: bool | None, **options: Any) -> tqdm:
    """Unless `progress` decides, it shows in a terminal or a notebook."""
    if progress is None and _IN_NOTEBOOK:
        progress = True
    return tqdm(disable=None if progress is None else not progress, leave=False, **options)
