"""Results on standard output."""

import json
from typing import Any


def print_json(value: Any) -> None:
    print(json.dumps(value, allow_nan=False))


def show(*renderables: Any) -> None:
    from rich.console import Console

    Console(markup=False, highlight=False, emoji=False).print(*renderables, sep="\n")
