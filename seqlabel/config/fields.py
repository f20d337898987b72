"""How a setting is declared: once, with its type, range, default and help."""

import dataclasses
from typing import Annotated, Any

from msgspec import Meta

Count = Annotated[int, Meta(ge=1, le=2**31 - 1)]
Whole = Annotated[int, Meta(ge=0, le=2**31 - 1)]
Rate = Annotated[float, Meta(ge=0, lt=1)]
Positive = Annotated[float, Meta(gt=0, le=1e9)]
Amount = Annotated[float, Meta(ge=0, le=1e9)]


def setting(default: Any, help: str) -> Any:
    """A dataclass field that becomes a flag, a recipe key and a keyword argument."""
    return dataclasses.field(default=default, metadata={"help": help})
