"""Settings of what `predict` writes."""

import dataclasses
from typing import Literal

from seqlabel.config.fields import Count, setting


@dataclasses.dataclass(frozen=True)
class OutputSettings:
    """The predictions"""

    out: str | None = setting(None, "A file to write to, in place of standard output.")
    output_format: Literal["jsonl", "csv"] | None = setting(None, "JSON Lines, unless --out ends in .csv.")
    top_k: Count | None = setting(None, "Give only this many classes, the likeliest first.")
    submission: str | None = setting(
        None, "A CSV of the id columns and one answer: NAME=label, NAME=probability or probabilities."
    )
