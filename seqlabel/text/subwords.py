"""Sub-words, through the tokenizers library."""

import itertools
import json
from collections import Counter
from collections.abc import Callable, Iterable
from pathlib import Path

import numpy as np
import polars as pl

from seqlabel.errors import InputError
from seqlabel.text.encoded import Ragged
from seqlabel.text.privacy import SharedTypes
from seqlabel.text.splitting import Split, split_characters

_UNKNOWN = "[UNK]"
_WORD_START = "▁"
_BATCH = 1000  # texts at a time: the library needs about 100 bytes for each token


class Subwords:
    """A tokenizer.json that only splits: it pads nothing, cuts nothing and adds no tokens."""

    def __init__(self, definition: str) -> None:
        import tokenizers

        self.definition = definition
        self._model = tokenizers.Tokenizer.from_str(definition)
        self._model.no_padding()
        self._model.no_truncation()
        self._model.encode_special_tokens = True  # "[SEP]" in a text is ordinary text
        if isinstance(self._model.model, tokenizers.models.BPE):
            self._model.model.dropout = None

    @classmethod
    def read(cls, path: Path) -> "Subwords":
        try:
            return cls(path.read_text(encoding="utf-8-sig"))
        except Exception as error:  # the library raises nothing more specific
            raise InputError(f"Can't read {path} as a tokenizer.json: {error}") from error

    @classmethod
    def train(cls, chunks: Callable[[], Iterable[pl.Series]], size: int) -> "Subwords":
        """Learn up to `size` sub-words by byte-pair encoding over characters."""
        from tokenizers import Regex, Tokenizer, models, normalizers, pre_tokenizers, trainers

        # The trainer would break ties between rare characters differently on each run.
        counts: Counter[str] = Counter()
        for characters, tokens in map(split_characters, chunks()):
            counts.update(dict(zip(characters, np.bincount(tokens.values).tolist(), strict=True)))
        visible = (c for c in counts if not c.isspace() and c != _WORD_START)
        alphabet = [_WORD_START, *sorted(visible, key=lambda c: (-counts[c], c))][:size]

        model = Tokenizer(models.BPE(unk_token=_UNKNOWN))
        model.normalizer = normalizers.Sequence(
            [normalizers.Replace(Regex(r"\s+"), " "), normalizers.Strip()]
        )
        short_runs = pre_tokenizers.Split(Regex(".{1,48}"), "isolated")  # merging is quadratic in length
        model.pre_tokenizer = pre_tokenizers.Sequence(
            [pre_tokenizers.Metaspace(), pre_tokenizers.Punctuation(), short_runs]
        )
        trainer = trainers.BpeTrainer(
            vocab_size=size + 1,
            special_tokens=[_UNKNOWN],
            initial_alphabet=alphabet,
            limit_alphabet=len(alphabet),
            min_frequency=2,
            max_token_length=24,
            show_progress=False,
        )
        model.train_from_iterator((text for chunk in chunks() for text in chunk), trainer)
        return cls(model.to_str())._without_private_tokens(chunks())

    def _without_private_tokens(self, chunks: Iterable[pl.Series]) -> "Subwords":
        """These sub-words without any that only one text has. tokenizer.json can't hold them as digests."""
        definition = json.loads(self.definition)
        ids, merges = definition["model"]["vocab"], definition["model"]["merges"]
        shared = SharedTypes(len(ids))
        for split in map(self.split, chunks):
            shared.add(split, np.array([ids[token] for token in split.types], np.int64))
        for merge in sorted(merges, key=lambda parts: -len("".join(parts))):
            for part in merge:
                shared.add_part(ids[part], ids["".join(merge)])
        kept = [token for token in ids if shared.mask[ids[token]] or token in (_UNKNOWN, _WORD_START)]
        vocabulary = {token: number for number, token in enumerate(kept)}
        merges = [merge for merge in merges if "".join(merge) in vocabulary]
        definition["model"] |= {"vocab": vocabulary, "merges": merges}
        return Subwords(json.dumps(definition, ensure_ascii=False))

    def vocabulary(self) -> dict[str, int]:
        """The ordinary tokens and their ids in the tokenizer.json, in that order."""
        added = self._model.get_added_tokens_decoder().values()
        special = {token.content for token in added if token.special}
        special.add(json.loads(self.definition)["model"].get("unk_token"))
        ids = self._model.get_vocab()
        return {token: ids[token] for token in sorted(ids, key=ids.__getitem__) if token not in special}

    def split(self, texts: pl.Series) -> Split:
        strings = texts.to_list()
        rows = [
            encoding.ids
            for start in range(0, len(strings), _BATCH)
            for encoding in self._model.encode_batch_fast(
                strings[start : start + _BATCH], add_special_tokens=False
            )
        ]
        ids, values = np.unique(np.fromiter(itertools.chain(*rows), np.int32), return_inverse=True)
        lengths = np.array([len(row) for row in rows], np.int64)
        return Split([self._model.id_to_token(i) or "" for i in ids.tolist()], Ragged(values, lengths))
