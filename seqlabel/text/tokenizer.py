"""Strings to ids: fitting a tokenizer, using it, and keeping it in a folder."""

import dataclasses
import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, Literal, NamedTuple

import msgspec
import numpy as np
import polars as pl
from jaxtyping import Int

from seqlabel.config.text import TextSettings
from seqlabel.errors import InputError
from seqlabel.text import cleaning, pieces, splitting
from seqlabel.text.counting import Census
from seqlabel.text.encoded import PADDING, UNKNOWN, Encoded, Ragged, id_type, join
from seqlabel.text.splitting import Split
from seqlabel.text.subwords import Subwords
from seqlabel.text.vectors import Vectors

Chunks = Callable[[], Iterable[pl.Series]]

TEXT_FILE = "text.json"
SUBWORDS_FILE = "subwords.json"
_WORDS_AT_A_TIME = 20_000


class _Stored(msgspec.Struct):
    format: Literal[1]
    rules: dict[str, Any]
    stop_words: list[str]
    vocabulary: list[str]


class Tokenizer:
    """Embedding rows are: padding, the unknown token if any, the vocabulary, then character n-gram buckets."""

    def __init__(
        self,
        settings: TextSettings,
        vocabulary: Sequence[str] = (),
        stop_words: frozenset[str] = frozenset(),
        subwords: Subwords | None = None,
    ) -> None:
        self.settings = settings
        self.vocabulary = list(vocabulary)
        self.stop_words = stop_words
        self.subwords = subwords
        self.unknown_id = None if settings.hashed or settings.drop_unknown else UNKNOWN
        self.first_id = 1 + (self.unknown_id or PADDING)
        self._ids = {token: i for i, token in enumerate(self.vocabulary, self.first_id)}
        self._word_rows = settings.vocab_size if settings.hashed else self.first_id + len(self.vocabulary)
        self.size = self._word_rows + settings.buckets

    def encode(self, chunks: Iterable[pl.Series]) -> Encoded:
        splits = map(self.split, chunks)
        if self.settings.buckets:
            return self._encode_with_pieces(splits)
        return self._join(((self._rows(types), tokens) for types, tokens in splits), self.size)

    def tokens(self, text: str) -> list[str]:
        """The token at each position of the encoded text. Unknown ones keep their spelling."""
        types, tokens = self.split(pl.Series([text]))
        return [types[i] for i in self._trim(tokens, self._rows(types)).values]

    def split(self, texts: pl.Series) -> Split:
        """All the tokens of some texts, before any look-up."""
        settings = self.settings
        texts = cleaning.clean(texts, settings)
        if self.subwords:
            return self.subwords.split(texts)
        if settings.tokens == "bytes":
            return splitting.split_bytes(texts)
        if settings.tokens == "characters":
            split = splitting.split_characters(texts)
        else:
            split = splitting.split_words(texts, settings, self.stop_words)
        if settings.ngrams == 1:
            return split
        return splitting.add_ngrams(Split(split.types, split.tokens.cut(settings)), settings.ngrams)

    def encode_census(self, census: Census) -> Encoded:
        """The texts that were counted, without splitting them again."""
        types = census.types
        blocks = (types.slice(i, _WORDS_AT_A_TIME).to_list() for i in range(0, len(types), _WORDS_AT_A_TIME))
        rows = np.concatenate([self._rows([]), *map(self._rows, blocks)])
        if not self.settings.buckets:
            return self._join(((rows, tokens) for tokens in census.release()), self.size)
        order = types.arg_sort().to_numpy()  # the census numbers types in no fixed order
        ids = np.empty_like(rows)
        ids[order] = np.arange(len(order)) + self.first_id
        encoded = self._join(((ids, tokens) for tokens in census.release()), self.first_id + len(ids))
        share = census.counts[rows == UNKNOWN].sum() / max(census.counts.sum(), 1)
        return dataclasses.replace(
            encoded, pieces=self._pieces(types.gather(order)), unknown_share=float(share)
        )

    def _encode_with_pieces(self, splits: Iterable[Split]) -> Encoded:
        ids: dict[str, int] = {}
        unknown = total = 0

        def numbered() -> Iterator[tuple[np.ndarray, Ragged]]:
            nonlocal unknown, total
            for types, tokens in splits:
                for word in sorted(set(types).difference(ids)):
                    ids[word] = self.first_id + len(ids)
                unknown += np.count_nonzero((self._rows(types) == UNKNOWN)[tokens.values])
                total += len(tokens.values)
                yield np.array([ids[word] for word in types], np.int32), tokens

        encoded = self._join(numbered(), 2**31)
        return dataclasses.replace(
            encoded,
            ids=encoded.ids.astype(id_type(self.first_id + len(ids)), copy=False),
            pieces=self._pieces(pl.Series(list(ids), dtype=pl.String)),
            unknown_share=float(unknown / max(total, 1)),
        )

    def _rows(self, types: list[str]) -> Int[np.ndarray, " types"]:
        """Each type's own embedding row, or that of padding if the type is to be dropped."""
        if self.settings.hashed:
            return np.array([1 + zlib.crc32(token.encode()) % (self.size - 1) for token in types], np.int32)
        missing = self.unknown_id or PADDING
        return np.array([self._ids.get(token, missing) for token in types], np.int32)

    def _pieces(self, words: pl.Series) -> Int[np.ndarray, "types pieces"]:
        table = np.zeros((self.first_id + len(words), 1 + pieces.PER_WORD), np.int32)
        table[UNKNOWN, 0] = UNKNOWN
        for start in range(0, len(words), _WORDS_AT_A_TIME):
            block = words.slice(start, _WORDS_AT_A_TIME).to_list()
            rows = table[self.first_id + start :][: len(block)]
            rows[:, 0] = self._rows(block)
            rows[:, 1:] = pieces.ngram_rows(block, self._word_rows, self.settings.buckets)
        return table

    def _trim(self, tokens: Ragged, ids: Int[np.ndarray, " types"]) -> Ragged:
        if self.settings.drop_unknown:
            tokens = tokens.where(ids[tokens.values] != PADDING)
        return (
            tokens.cut(self.settings) if self.settings.ngrams == 1 else tokens
        )  # cut before n-grams were made

    def _join(self, chunks: Iterable[tuple[Int[np.ndarray, " types"], Ragged]], id_count: int) -> Encoded:
        """Encode chunks, each given as the ids of its types and its tokens."""
        unknown = total = 0

        def parts() -> Iterator[Ragged]:
            nonlocal unknown, total
            for ids, tokens in chunks:
                unknown += np.count_nonzero(ids[tokens.values] < self.first_id)
                total += len(tokens.values)
                tokens = self._trim(tokens, ids)
                yield tokens._replace(values=ids[tokens.values])

        encoded = join(parts(), id_type(id_count))
        return dataclasses.replace(encoded, unknown_share=float(unknown / max(total, 1)))

    def save(self, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        stored = _Stored(1, dataclasses.asdict(self.settings), sorted(self.stop_words), self.vocabulary)
        (folder / TEXT_FILE).write_bytes(msgspec.json.encode(stored))
        if self.subwords:
            (folder / SUBWORDS_FILE).write_text(self.subwords.definition, encoding="utf-8")

    @classmethod
    def load(cls, folder: Path) -> "Tokenizer":
        stored = msgspec.json.decode((folder / TEXT_FILE).read_bytes(), type=_Stored)
        settings = msgspec.convert(stored.rules, TextSettings)
        subwords = Subwords.read(folder / SUBWORDS_FILE) if settings.tokens == "subwords" else None
        return cls(settings, stored.vocabulary, frozenset(stored.stop_words), subwords)


class Fitted(NamedTuple):
    tokenizer: Tokenizer
    encoded: Encoded  # the training texts
    vectors: Vectors | None


def fit_tokenizer(settings: TextSettings, chunks: Chunks) -> Fitted:
    cleaning.check_patterns(settings)
    tokenizer = Tokenizer(settings, stop_words=cleaning.read_stop_words(settings.stop_words))
    if settings.hashed:
        return Fitted(tokenizer, tokenizer.encode(chunks()), None)
    census = Census(map(tokenizer.split, chunks()), settings)
    words = census.types.gather(census.ranked(settings.vocab_size - tokenizer.first_id, True)).to_list()
    tokenizer = Tokenizer(settings, words, tokenizer.stop_words)
    return Fitted(tokenizer, tokenizer.encode_census(census), None)
