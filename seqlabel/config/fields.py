"""How a setting is declared: once, with its type, range, default and help."""

import dataclasses
import os
from collections.abc import Mapping
from typing import Annotated, Any, Literal, TypeVar, get_args, get_origin

from seqlabel.errors import InputError, did_you_mean

try:
    from msgspec import Meta
except ImportError:  # only `convert` reads the bounds, and the step's benchmark runs on hosts without msgspec
    Meta = lambda **bounds: None  # type: ignore  # noqa: E731

Group = TypeVar("Group")

Count = Annotated[int, Meta(ge=1, le=2**31 - 1)]
Whole = Annotated[int, Meta(ge=0, le=2**31 - 1)]
Rate = Annotated[float, Meta(ge=0, lt=1)]
Positive = Annotated[float, Meta(gt=0, le=1e9)]
Amount = Annotated[float, Meta(ge=0, le=1e9)]

PAIRED = ("label_map", "class_weights")  # their LABEL=VALUE pairs may also be given as a dict


def setting(default: Any, help: str) -> Any:
    """A dataclass field that becomes a flag, a recipe key and a keyword argument."""
    return dataclasses.field(default=default, metadata={"help": help})


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def convert(values: Mapping[str, Any], *groups: type) -> dict[str, Any]:
    """`values` checked against the fields of `groups`. Text, as flags give it, is parsed."""
    import msgspec

    types = {field.name: field.type for group in groups for field in dataclasses.fields(group)}
    converted = {}
    for name, value in values.items():
        if name not in types:
            raise InputError(f"There is no setting {name!r}.{did_you_mean(name, types)}")
        kind, plain = types[name], _plain(value)
        if get_origin(kind) is tuple:
            if name in PAIRED and isinstance(plain, Mapping):
                plain = [f"{_spelled(label)}={_spelled(other)}" for label, other in plain.items()]
            plain = [_plain(item) for item in plain] if isinstance(plain, list | tuple) else [plain]
            plain = [str(item) if type(item) is int else item for item in plain]  # a column's number
        try:
            converted[name] = msgspec.convert(plain, kind, strict=False)
        except msgspec.ValidationError as error:
            problem = f"Choose from {', '.join(get_args(kind))}" if get_origin(kind) is Literal else error
            raise InputError(f"{flag(name)} can't be {value!r:.60}. {problem}.") from None
    return converted


def fill(group: type[Group], values: Mapping[str, Any]) -> Group:
    """`group` with those of `values` that are its own."""
    return group(**{name: value for name, value in values.items() if name in names(group)})


def take(group: type, values: dict[str, Any]) -> dict[str, Any]:
    """Remove from `values` those that are the group's own, and return them checked."""
    return convert({name: values.pop(name) for name in names(group) if name in values}, group)


def names(group: type) -> list[str]:
    return [field.name for field in dataclasses.fields(group)]


def _spelled(value: Any) -> str:
    """A label as a file would spell it. None is no label."""
    value = _plain(value)
    return "" if value is None else str(value).lower() if isinstance(value, bool) else str(value)


def _plain(value: Any) -> Any:
    """Paths and NumPy's numbers as Python's own strings and numbers."""
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    return value.tolist() if hasattr(value, "tolist") else value
