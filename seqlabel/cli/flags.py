"""Flags made from the settings' dataclasses. Values stay text here: `config.fields.convert` checks them."""

import argparse
import dataclasses
import re
from collections.abc import Collection
from typing import Any, Literal, NoReturn, get_args, get_origin

from seqlabel.config.fields import flag
from seqlabel.errors import InputError, did_you_mean

# argparse takes a value such as -1=bad for a flag. No argument can hold a NUL, so that marks one as a value.
DASHED_VALUE, MARK = r"-[\d.]|-(?!-)[^=]*=", "\0"


class Parser(argparse.ArgumentParser):
    """Leaves out the flags that were not given, and reports a mistake in one line."""

    def __init__(self, **options: Any) -> None:
        super().__init__(argument_default=argparse.SUPPRESS, allow_abbrev=False, **options)

    def add_settings(self, *groups: type, leave_out: Collection[str] = (), **defaults: Any) -> None:
        """`defaults` are shown in place of the fields' own, for a command that has others."""
        for group in groups:
            section = self.add_argument_group(group.__doc__)
            for field in dataclasses.fields(group):
                if field.name not in leave_out:
                    section.add_argument(
                        flag(field.name), **_options(field, defaults.get(field.name, field.default))
                    )

    def parse(self, arguments: list[str]) -> dict[str, Any]:
        marked = [MARK + value if re.match(DASHED_VALUE, value) else value for value in arguments]
        values, unknown = self.parse_known_intermixed_args(marked)
        if unknown:
            flags = re.findall(r"--[\w-]+", self.format_help())
            self.error(f"Unknown argument {unknown[0]}.{did_you_mean(unknown[0], flags)}")
        return {name: _unmarked(value) for name, value in vars(values).items()}

    def error(self, message: str) -> NoReturn:
        stop = "" if message.endswith((".", "?")) else "."
        raise InputError(f"{message[0].upper()}{message[1:].replace(MARK, '')}{stop} See {self.prog} --help.")


def _unmarked(value: Any) -> Any:
    if isinstance(value, list):
        return list(map(_unmarked, value))
    return value.removeprefix(MARK) if isinstance(value, str) else value


def _options(field: dataclasses.Field[Any], default: Any) -> dict[str, Any]:
    shown = default not in (None, ()) and default is not False
    default = " ".join(map(str, default)) if isinstance(default, tuple) else default
    default = "on" if default is True else default
    text = f"{field.metadata['help']} [{default}]" if shown else field.metadata["help"]
    options = {"help": text.replace("%", "%%")}
    kinds = (field.type, *get_args(field.type))
    if bool in kinds:
        return options | {"action": argparse.BooleanOptionalAction}
    if get_origin(field.type) is tuple:
        return options | {"nargs": "*", "action": "extend", "metavar": "X"}
    choices = [get_args(kind) for kind in kinds if get_origin(kind) is Literal]
    return options | {"metavar": "{" + ",".join(choices[0]) + "}" if choices else "X"}
