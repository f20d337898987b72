"""A cell's class with its options, and how the two are spelled: `NAME,OPTION=VALUE,OPTION=VALUE`."""

import contextlib
import dataclasses
import inspect
import math
import re
from collections.abc import Mapping

from flax import nnx

from seqlabel.cells.base import Cell
from seqlabel.errors import InputError, did_you_mean

Option = bool | int | float | str | None
WORDS: dict[str, Option] = {"true": True, "false": False, "none": None}


@dataclasses.dataclass(frozen=True)
class CellSpec:
    """Called like the class. Equal specs build equal cells, so they share compiled programs."""

    kind: type[Cell]
    options: tuple[tuple[str, Option], ...] = ()

    def __call__(self, inputs: int, hidden: int, rngs: nnx.Rngs) -> Cell:
        return self.kind(inputs, hidden, rngs, **dict(self.options))

    def with_options(self, **options: Option) -> "CellSpec":
        known = options_of(self.kind)
        for name, value in options.items():
            if name not in known:
                others = f"Its options are {', '.join(known)}." if known else "It takes none."
                hint = did_you_mean(name, known)
                raise InputError(f"The cell {self.kind.__name__} has no option {name!r}.{hint} {others}")
            if expected := _mismatch(value, known[name]):
                raise InputError(
                    f"The option {name} of {self.kind.__name__} takes {expected}, not {value!r}."
                )
        return CellSpec(self.kind, tuple(sorted((dict(self.options) | options).items())))


def options_of(kind: type[Cell]) -> dict[str, inspect.Parameter]:
    """The arguments of `__init__` after inputs, hidden and rngs, with those that `**options` passes up."""
    found: dict[str, inspect.Parameter] = {}
    for base in kind.__mro__[: kind.__mro__.index(Cell)]:
        if "__init__" in vars(base):
            parameters = list(inspect.signature(vars(base)["__init__"]).parameters.values())
            found = {p.name: p for p in parameters[4:] if p.kind is not p.VAR_KEYWORD} | found
            if parameters[-1].kind is not inspect.Parameter.VAR_KEYWORD:
                break
    return found


def split_options(cell: str) -> tuple[str, dict[str, Option]]:
    place, colon, rest = cell.rpartition(":")  # a file's path may hold a comma
    name, *pairs = (part.strip() for part in rest.split(","))
    options: dict[str, Option] = {}
    for pair in pairs:
        match = re.fullmatch(r"([\w-]+)\s*=\s*(\S.*)", pair)
        if not match or match[1].replace("-", "_") in options:
            raise InputError(f"Give each option of a cell once, as in slstm,heads=4, not as in {cell!r}.")
        options[match[1].replace("-", "_")] = parse_option(match[2])
    return place + colon + name, options


def join_options(name: str, options: Mapping[str, Option]) -> str:
    return ",".join([name, *(f"{option}={_spelled(options[option])}" for option in sorted(options))])


def parse_option(text: str) -> Option:
    for number in int, float:
        with contextlib.suppress(ValueError):
            return number(text)
    return WORDS.get(text.lower(), text)


def _spelled(value: Option) -> str:
    return str(value).lower() if isinstance(value, bool | None) else str(value)


def _mismatch(value: Option, parameter: inspect.Parameter) -> str | None:
    """What the option takes, going by its annotation or its default, if `value` is something else."""
    kind = parameter.annotation if isinstance(parameter.annotation, type) else None
    if kind is parameter.empty:
        kind = float if type(parameter.default) is int else type(parameter.default)
    if kind is bool and not isinstance(value, bool):
        return "true or false"
    if kind is int and type(value) is not int:
        return "a whole number"
    if kind is float and not (isinstance(value, int | float) and math.isfinite(value)):
        return "a number"
    return None
