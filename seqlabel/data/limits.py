"""Limits on what is read, far above real use, so that a wrong file fails soon and clearly."""

from seqlabel.errors import InputError

MAX_FIELD = 20_000_000  # characters in one field, line or text file
MAX_CLASSES = 10_000
MAX_COLUMNS = 2_000
MAX_SERIES_COLUMNS = 100_000
MAX_WHOLE_FILE = 1_000_000_000  # bytes of a JSON array or a workbook, which are parsed in one piece
MAX_EXPANSION = 500  # decompressed bytes per compressed byte...
FREE_EXPANSION = 32_000_000  # ...beyond this many

CHUNK = 4_000_000  # characters of text that are handled at a time
CHUNK_ROWS = 50_000


def too_long(place: str) -> InputError:
    return InputError(f"{place} holds more than the limit of {MAX_FIELD:,} characters. Shorten or remove it.")


def check_expansion(name: str, packed: int, unpacked: int) -> None:
    if unpacked > FREE_EXPANSION + MAX_EXPANSION * packed:
        raise InputError(
            f"{name} decompresses to more than the limit of {MAX_EXPANSION} times its size. "
            "If that is right, unpack it first."
        )


def check_width(name: str, columns: int, is_series: bool = False) -> None:
    if is_series and columns > MAX_SERIES_COLUMNS:
        raise InputError(
            f"{name} has {columns:,} columns, more than the limit of {MAX_SERIES_COLUMNS:,}. "
            "Save series that long as .npz or .ts."
        )
    if not is_series and columns > MAX_COLUMNS:
        raise InputError(
            f"{name} has {columns:,} columns or keys, more than the limit of {MAX_COLUMNS:,}. "
            "Keep a row to a text, and list many labels in one field."
        )


def check_whole_file(name: str, size: int) -> None:
    if size > MAX_WHOLE_FILE:
        raise InputError(
            f"{name} is larger than this format's limit of {MAX_WHOLE_FILE:,} bytes. "
            "Save it as JSON Lines, CSV or Parquet, which are read in pieces."
        )
