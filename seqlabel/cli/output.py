"""Where results go."""

import itertools
import json
import re
from pathlib import Path
from typing import Any


def new_folder(name: str) -> str:
    """A place under runs/ that isn't taken, for a command that was given no --out."""
    name = re.sub(r"\W+", "-", name).strip("-") or "run"
    return next(str(path) for n in itertools.count(1) if not (path := Path("runs", f"{name}-{n}")).exists())


def print_json(value: Any) -> None:
    print(json.dumps(value, allow_nan=False))


def show(*renderables: Any) -> None:
    from rich.console import Console

    Console(markup=False, highlight=False, emoji=False).print(*renderables, sep="\n")
