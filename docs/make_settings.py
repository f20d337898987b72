"""Writes settings.md from the dataclasses: python docs/make_settings.py"""

import dataclasses
from pathlib import Path
from typing import Any, Literal, get_args, get_origin

from seqlabel.config.fields import flag
from seqlabel.config.output import OutputSettings
from seqlabel.config.presets import PLAIN
from seqlabel.config.settings import GROUPS
from seqlabel.config.training import ClusterSettings

PAGE = Path(__file__).with_name("settings.md")
INTRODUCTION = """\
# Settings

<!-- Made by docs/make_settings.py from seqlabel/config/. -->

A setting is a flag (`--batch-size 64`), a key in a recipe (`batch_size = 64`) and a keyword in Python
(`batch_size=64`). A flag beats the recipe, the recipe beats its preset, and the preset beats the default.
`--no-NAME` turns a switch off. An unknown name, or a flag that would have no effect, is an error.

The default preset, `auto`, [adapts a few values to the data](training.md#the-default-recipe).
`--preset plain` is a textbook model whose values never change; the Plain column shows where it differs.
A recipe is a flat TOML file, which may also name its sources as `data`, `validation` and `test`.
"""


def spelled(value: Any) -> str:
    if isinstance(value, bool):
        return "on" if value else "off"
    return "" if value in (None, ()) else f"`{value}`"


def page() -> str:
    lines = [INTRODUCTION]
    for group in (*GROUPS, ClusterSettings, OutputSettings):
        lines += [f"## {group.__doc__}", "", "| Flag | Default | Plain | Meaning |", "|---|---|---|---|"]
        for field in dataclasses.fields(group):
            plain = PLAIN.get(field.name, field.default)
            choices = get_args(field.type) if get_origin(field.type) is Literal else ()
            meaning = field.metadata["help"]
            if choices:
                meaning += f" One of {', '.join(map(spelled, choices))}."
            cells = f"`{flag(field.name)}`", spelled(field.default), spelled(plain) * (plain != field.default)
            lines.append(f"| {' | '.join(cells)} | {meaning} |")
        lines.append("")
    return "\n".join(lines)


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
