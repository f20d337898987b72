"""Paths as a run stores them: by their last part, since the folders above name people and projects."""

import re
from collections.abc import Iterable, Mapping
from pathlib import PurePath
from typing import Any

PATH_SETTINGS = ("cell", "stop_words", "tokenizer_file", "vectors")


def without_folders(name: str) -> str:
    """A file, a source or a cell (`file.py:Class`), without folders that are outside the working one."""
    if name.startswith("tfds:"):
        return re.sub(r"data_dir=[^,@]*", "data_dir=", name)
    file, separator, cell = name.partition(".py:")
    path = PurePath(file)
    is_outside = path.is_absolute() or file.startswith("~") or ".." in path.parts
    return path.name + separator + cell if is_outside else name


def shareable_settings(settings: Mapping[str, Any]) -> dict[str, Any]:
    return {
        name: without_folders(value) if name in PATH_SETTINGS and value else value
        for name, value in settings.items()
    }


def short_names(names: Iterable[str]) -> dict[str, str]:
    """Each name without its folders. Those that would then be equal are numbered."""
    short = {name: name for name in names}
    for name in short:
        if (bare := without_folders(name)) != name:
            candidates = [bare, *(f"{bare} ({number})" for number in range(2, len(short) + 1))]
            short[name] = next(one for one in candidates if one not in short.values())
    return short


def renamed(content: Any, names: Mapping[str, str]) -> Any:
    """Data for JSON, with each key and string that is one of `names` replaced."""
    if isinstance(content, Mapping):
        return {renamed(key, names): renamed(value, names) for key, value in content.items()}
    if isinstance(content, list | tuple):
        return [renamed(item, names) for item in content]
    return names.get(content, content) if isinstance(content, str) else content
