"""Where results go."""

import contextlib
import itertools
import json
import os
import re
import sys
from pathlib import Path
from typing import Any

from seqlabel.errors import InputError


def new_folder(name: str) -> str:
    """A place under runs/ that isn't taken, for a command that was given no --out."""
    name = re.sub(r"\W+", "-", name).strip("-") or "run"
    return next(str(path) for n in itertools.count(1) if not (path := Path("runs", f"{name}-{n}")).exists())


def refuse_replacing(out: Path, run: str, source: str | None) -> None:
    """No output goes onto the input, by any of its names, nor onto a file of the run or a source folder."""
    inputs = [Path(run).expanduser()]
    if source not in (None, "-"):
        inputs.append(Path(str(source)).expanduser())
    with contextlib.suppress(OSError):  # there is no such file yet, or standard input is no file
        if source in (None, "-") and os.path.samestat(out.stat(), os.fstat(sys.stdin.fileno())):
            raise InputError(f"{out} is the input, and would be lost. Choose another --out.")
    if not out.exists():
        return
    for path in filter(os.path.exists, inputs):
        inside = (Path(top, name) for top, _, names in os.walk(path) for name in names)
        reached = out.resolve().parents, out.absolute().parents
        below = any(folder.samefile(path) for folders in reached for folder in folders)
        if below or out.samefile(path) or any(file.exists() and out.samefile(file) for file in inside):
            raise InputError(f"{out} belongs to the input {path}, and would be lost. Choose another --out.")


def check_writable(out: Path, overwrite: bool) -> None:
    if out.exists() and not out.is_file():
        raise InputError(f"--out takes a file, and {out} is a folder, a pipe or a device.")
    if out.exists() and not overwrite:
        raise InputError(f"{out} exists. Choose another --out, or add --overwrite.")


def print_json(value: Any) -> None:
    print(json.dumps(value, allow_nan=False))


def show(*renderables: Any) -> None:
    from rich.console import Console

    Console(markup=False, highlight=False, emoji=False).print(*renderables, sep="\n")
