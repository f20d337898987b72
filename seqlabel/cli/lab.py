"""`compare` and `bench`."""

import logging
import sys
from pathlib import Path
from typing import Any

from rich.console import Console

from seqlabel.cli.output import new_folder, print_json
from seqlabel.lab import comparing, timing
from seqlabel.lab.outcome import Outcome
from seqlabel.runs.folder import REPORT

log = logging.getLogger(__name__)

UNWRAPPED = 10_000  # in a file or a pipe, a row stays on one line


def compare(source: str, out: str | None = None, as_json: bool = False, **flags: Any) -> None:
    out = new_folder(f"compare-{Path(source).stem}") if out is None else out
    _present(comparing.compare(source, out, **flags), out, as_json)


def bench(out: str | None = None, as_json: bool = False, **flags: Any) -> None:
    _present(timing.bench(out=out, **flags), out, as_json)


def _present(outcome: Outcome, out: str | None, as_json: bool) -> None:
    if out is not None:
        log.info(f"The plots are in {Path(out, REPORT)}, and the tables beside it.")
    if as_json:
        print_json(outcome.results)
    else:
        Console(width=None if sys.stdout.isatty() else UNWRAPPED).print(
            outcome.table().terminal(), crop=False
        )
