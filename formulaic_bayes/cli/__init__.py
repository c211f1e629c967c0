"""The `formulaic-bayes` command. A mistake in a command or a formula need not wait for pandas."""

from __future__ import annotations

import io
import os
import sys
import warnings
from collections.abc import Sequence

from formulaic_bayes.cli.arguments import parser
from formulaic_bayes.cli.paths import check_outputs
from formulaic_bayes.errors import Error

_MISTAKE, _UNHEALTHY, _INTERRUPTED = 1, 3, 130


def main(argv: Sequence[str] | None = None) -> int:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")  # A locale's own may lack a name's letters.
    options = parser().parse_args(argv)
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_: print(f"warning: {message}", file=sys.stderr)
            check_outputs(options)
            is_trusted = options.run(options)
        sys.stdout.flush()
        return 0 if is_trusted else _UNHEALTHY
    except BrokenPipeError:
        os._exit(0)
    except (Error, OSError) as mistake:
        print(f"error: {mistake}", file=sys.stderr)
        return _MISTAKE
    except KeyboardInterrupt:
        print("interrupted", file=sys.stderr, flush=True)
        # An ordinary exit would wait for the threads, which XLA may be keeping busy.
        os._exit(_INTERRUPTED)
