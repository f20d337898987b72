"""What keeps the tokens of a single text, such as a name or a phone number, out of a saved tokenizer."""

import hashlib

import numpy as np
import polars as pl
from jaxtyping import Bool, Integer

from seqlabel.text.splitting import Split


def digest(text: str | bytes) -> int:
    """Stands for a token or a text in a run. Saved runs depend on it. Its 48 bits are exact in any JSON."""
    data = text.encode() if isinstance(text, str) else text
    return int.from_bytes(hashlib.blake2b(data, digest_size=6).digest())


class SharedTypes:
    """Finds the types that occur in two or more texts. Copies of a text count as one."""

    def __init__(self, size: int = 0) -> None:
        self.mask: Bool[np.ndarray, " types"] = np.zeros(size, bool)  # grows, and may outgrow the types
        self._seen_in = np.zeros(size, np.uint64)  # the hash of one text that has the type, or 0

    def add(self, split: Split, numbers: Integer[np.ndarray, " types"]) -> None:
        """Take in some texts. `numbers` gives each of their types its place in `mask`."""
        types, (values, lengths, _) = split
        if not len(values):
            return
        if (size := int(numbers.max()) + 1) > len(self.mask):
            self.mask = np.pad(self.mask, (0, size))
            self._seen_in = np.pad(self._seen_in, (0, size))
        lengths = lengths[lengths > 0]
        ends = lengths.cumsum()
        terms = pl.Series(types, dtype=pl.String).hash().to_numpy().take(values)
        terms *= (np.repeat(ends, lengths) - np.arange(len(values))).view(np.uint64)  # so that order counts
        text_hashes = np.add.reduceat(terms, ends - lengths) | 1

        undecided = np.flatnonzero((~self.mask[numbers]).take(values))  # after the first chunk, few
        found, texts = numbers[values[undecided]], text_hashes[ends.searchsorted(undecided, "right")]
        is_new = self._seen_in[found] == 0
        self._seen_in[found[is_new]] = texts[is_new]
        self.mask[found[self._seen_in[found] != texts]] = True

    def add_part(self, part: int, whole: int) -> None:
        """Count one type as occurring wherever another does, of which it is a part."""
        if self._seen_in[whole]:
            self._seen_in[part] = self._seen_in[part] or self._seen_in[whole]
            self.mask[part] |= self.mask[whole] or self._seen_in[part] != self._seen_in[whole]
