"""The tokenizer and token table of a Hugging Face model. Only JSON and safetensors files are opened."""

import json
import re
from collections.abc import Iterable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from seqlabel.errors import InputError
from seqlabel.text.subwords import Subwords
from seqlabel.text.vectors import Entries, Vector

_WEIGHTS = "model.safetensors"
_SHARD_INDEX = "model.safetensors.index.json"
_TABLE = re.compile(
    r"(.*\.)?(word_embeddings|embed_tokens|tok_embeddings|embed_in|wte|shared)\.weight|embedding\.weight|embeddings"
)
_MODEL_NAME = re.compile(r"\w[\w.-]*/\w[\w.-]*")
_FILE_ENDINGS = (".txt", ".vec", ".bin", ".gz", ".bz2", ".xz", ".zip")


def is_model(source: str) -> bool:
    """Whether --vectors names a model and not a file. A mistyped path is not sent to the hub."""
    path = Path(source).expanduser()
    if path.exists():
        return path.is_dir()
    if _MODEL_NAME.fullmatch(source) and not (source.lower().endswith(_FILE_ENDINGS) or path.parent.exists()):
        return True
    raise InputError(f"{source} doesn't exist. --vectors takes a file, a model's folder, or its OWNER/NAME.")


class Model:
    def __init__(self, source: str) -> None:
        self._source = source
        self.subwords = Subwords.read(self._required("tokenizer.json"))
        weights = _WEIGHTS
        if index := self._file(_SHARD_INDEX):
            try:
                shards = json.loads(index.read_bytes())["weight_map"]
            except (ValueError, KeyError) as error:
                raise InputError(f"{index} is damaged: {error}. Download the model again.") from error
            weights = Path(shards[self._table_name(shards)]).name
        self._weights = self._required(weights)

    def entries(self) -> Entries:
        import ml_dtypes  # noqa: F401 (registers bfloat16 with NumPy)
        import safetensors

        ids = self.subwords.vocabulary()
        try:
            with safetensors.safe_open(self._weights, "numpy") as weights:
                table = weights.get_slice(self._table_name(weights.keys()))
                if len(table.get_shape()) != 2 or table.get_shape()[0] <= max(ids.values()):
                    raise InputError(f"The token table of {self._source} doesn't fit its tokenizer.json.")
                for token, row in ids.items():
                    yield token, partial(self._vector, table, row)
        except safetensors.SafetensorError as error:
            raise InputError(f"{self._weights} is damaged: {error}. Download the model again.") from error

    def _vector(self, table: Any, row: int) -> Vector:
        vector = table[row : row + 1][0].astype(np.float32)
        if not np.isfinite(vector).all():
            raise InputError(f"Row {row} of the token table of {self._source} is not finite.")
        return vector

    def _table_name(self, names: Iterable[str]) -> str:
        tables = sorted(filter(_TABLE.fullmatch, names), key=lambda name: ("decoder" in name, name))
        if not tables:
            raise InputError(f"Found no token table in {self._source}. Give --vectors a text model.")
        return tables[0]

    def _required(self, name: str) -> Path:
        if path := self._file(name):
            return path
        raise InputError(f"{self._source} has no {name}. --vectors needs a tokenizer.json and {_WEIGHTS}.")

    def _file(self, name: str) -> Path | None:
        folder = Path(self._source).expanduser()
        if folder.is_dir():
            return folder / name if (folder / name).is_file() else None
        try:
            from huggingface_hub import errors, hf_hub_download
        except ImportError:
            raise InputError(
                f"{self._source} is not on disk. To download it: pip install '.[hub]' in seqlabel's folder"
            ) from None
        try:
            return Path(hf_hub_download(self._source, name))
        except Exception as error:  # the hub's errors share no base class with those of its HTTP client
            # Offline, the cache can't say that a model has no index; the weights are tried next.
            if isinstance(error, errors.RemoteEntryNotFoundError) or name == _SHARD_INDEX:
                return None
            raise InputError(
                f"Can't download {name} of {self._source} from Hugging Face ({type(error).__name__}). "
                "Check the name and the connection, or give --vectors the model's folder."
            ) from error
