"""The names of a run's data: the one thing outside its folder that a run refers to, and only to resume."""

import os
import re
from collections.abc import Mapping
from pathlib import Path

from seqlabel.errors import InputError
from seqlabel.runs.manifest import RunManifest


def absolute(source: str) -> str:
    """A source's name that holds in any working directory."""
    path = Path(source).expanduser()
    return str(path.resolve()) if path.exists() else source


def sources_to_resume(
    run: str | Path, record: RunManifest, named: Mapping[str, str | Path | None]
) -> dict[str, str]:
    """The sources that the caller `named`, and for the other parts the run's own."""
    given = {part: str(source) for part, source in named.items() if source is not None}
    if "train" not in record.sources | given:
        raise InputError(f"{run} was fitted on data in memory. Call seqlabel.resume(run, texts, labels).")
    for part, source in record.sources.items():
        if part not in given and not _is_at_hand(source):
            raise InputError(
                f"The {part} data of {run} is not at hand: {source[:200]!r}. "
                f"Name it with --{part.replace('train', 'data')}."
            )
    return record.sources | given


def _is_at_hand(source: str) -> bool:
    """Whether reading it takes no download, no device or pipe, and no code from outside the packages."""
    if catalogued := re.fullmatch(r"tfds:(\w+(?:/\w[\w.-]*)?)(?::([\d.]+))?(?:@\w+)?", source):
        home = Path(os.environ.get("TFDS_DATA_DIR") or Path.home() / "tensorflow_datasets")
        return any((home / catalogued[1]).rglob("dataset_info.json"))
    if source.startswith(("example:", "task:")):
        return True
    return os.path.isabs(source) and (os.path.isfile(source) or os.path.isdir(source))  # noqa: PTH112, PTH113, PTH117
