import hashlib
import struct

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from seqlabel.config.reading import ReadingSettings
from seqlabel.data import spool
from seqlabel.data.corpus import Corpus, class_name
from seqlabel.data.sources import read
from seqlabel.errors import InputError


@pytest.mark.parametrize("kind", [list, tuple, iter, np.array, pd.Series, pl.Series])
@pytest.mark.parametrize(
    ("labels", "names"),
    [
        ([1, 0], ["1", "0"]),
        ([2.0, 0.5], ["2", "0.5"]),
        ([True, False], ["true", "false"]),
        ([" a", "b"], ["a", "b"]),
    ],
)
def test_any_column_of_any_labels(kind, labels, names):
    corpus = Corpus.of(kind(["one", "two"]), kind(labels))
    assert (corpus.texts, corpus.labels) == (["one", "two"], names)
    assert [class_name(label) for label in labels] == names


def test_a_label_that_is_not_among_the_classes_shifts_nothing():
    targets = Corpus.of(list("wxyz"), ["b", "new", "a", "b"]).targets(("a", "unused", "b"))
    assert (targets.tolist(), targets.dtype) == ([2, -1, 0, 2], np.int32)


def test_several_labels_per_row():
    corpus = Corpus.of(list("wxyz"), [["b", "a"], (), np.array([10, 9]), {"a"}])
    assert corpus.multi_label and corpus.label_counts() == {"9": 1, "10": 1, "a": 2, "b": 1}
    assert corpus.targets(("a", "9")).tolist() == [
        [True, False],
        [False, False],
        [False, True],
        [True, False],
    ]
    assert Corpus.concat([corpus.take([1]), Corpus.of(["v"], ["c"])]).labels == [[], ["c"]]
    assert Corpus.of(["v"], [[]]).targets(("a",)).tolist() == [[False]]


def test_label_settings_apply_in_memory():
    corpus = Corpus.of(list("xyz"), [1, 3, 5], ReadingSettings(label_map=("1=neg", "3=", "5=pos")))
    assert (corpus.texts, corpus.labels) == (["x", "z"], ["neg", "pos"])
    assert Corpus.of(list("xy"), np.float32([0.7, 0.6]), ReadingSettings(threshold=0.7)).labels == ["1", "0"]


def test_an_empty_corpus():
    corpus = Corpus.of([], [])
    assert (len(corpus), corpus.texts, corpus.labels, corpus.label_counts()) == (0, [], [], {})
    assert corpus.targets(("a",)).shape == corpus.text_hashes().shape == (0,)


@pytest.mark.parametrize(
    ("texts", "labels", "message"),
    [
        ("one text", None, "one string"),
        (["a", "b"], "ab", "one string"),
        (["a", "b"], [1], "2 texts but 1 labels"),
        (["a", None], None, "item 1 is None"),
        (pd.Series(["a", np.nan]), None, "item 1 is nan"),
        (["a", "b"], [1.0, float("nan")], "item 1 has no label"),
        (["a", "b"], pd.Series([1, None], dtype="Int64"), "item 1 has no label"),
        (["a", "b"], [["x"], None], "item 1 has no label"),
        (["a", "b"], [["x"], [None]], "item 1 holds a missing value"),
        (["a", "b"], np.eye(2), "0s and 1s"),
        (["a", "b"], ["yes", "Yes"], "'yes' and 'Yes'"),
        (pd.DataFrame({"text": ["a"]}), None, "not a DataFrame"),
        ({"a", "b"}, None, "not a set"),
    ],
)
def test_a_mistake_is_named(texts, labels, message):
    with pytest.raises(InputError, match=message):
        Corpus.of(texts, labels)


@given(st.lists(st.tuples(st.text(max_size=30), st.sampled_from("abc"), st.booleans()), min_size=1))
def test_views_agree_with_plain_lists(rows):
    texts, labels, keep = map(list, zip(*rows, strict=True))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(spool, "CHUNK", 30)
        corpus = Corpus.of(texts, labels)
    kept = np.flatnonzero(keep)
    view = Corpus.concat([corpus.take(kept), corpus]).take(range(0, len(kept) + len(rows), 2))
    order = [*kept, *range(len(rows))][::2]
    assert (view.texts, view.labels) == ([texts[i] for i in order], [labels[i] for i in order])
    assert view.fingerprint() == Corpus.of(view.texts, view.labels).fingerprint()
    assert len(set(corpus.text_hashes())) == len(set(texts))
    assert view.text_hashes().tolist() == corpus.text_hashes()[order].tolist()


@pytest.mark.parametrize("rows", [[1, 0], [0, 0], [-1], [2]])
def test_a_view_needs_ascending_rows(rows):
    with pytest.raises(ValueError, match="ascend"):
        Corpus.of(["a", "b"]).take(rows)


def test_the_fingerprint_is_a_plain_digest_of_the_content():
    def sha(data):
        return hashlib.sha256(data).digest()

    parts = sha("abé".encode()) + sha(struct.pack("<2q", 2, 2)) + b'["x", "y"]' + struct.pack("<2i", 1, 0)
    assert Corpus.of(["ab", "é"], ["y", "x"]).fingerprint() == sha(parts).hex()
    assert (
        Corpus.of(list("ab"), [["x", "y"], []]).fingerprint()
        != Corpus.of(list("ab"), [["x"], ["y"]]).fingerprint()
    )


def test_a_large_corpus_goes_to_disk_and_outlives_its_source(tmp_path, monkeypatch):
    monkeypatch.setattr(spool, "IN_MEMORY", 1000)
    monkeypatch.setattr(spool, "CHUNK", 200)
    opened, temporary_file = [], spool.tempfile.TemporaryFile
    monkeypatch.setattr(spool.tempfile, "TemporaryFile", lambda: opened.append(temporary_file()) or opened[0])
    texts = [f"this is text number {row}" for row in range(200)]
    (tmp_path / "a.txt").write_text("".join(f"__label__{len(text)} {text}\n" for text in texts))
    view = read(tmp_path / "a.txt").take(range(0, 200, 3))
    (tmp_path / "a.txt").unlink()
    assert view.texts == [text for chunk in view.chunks() for text in chunk] == texts[::3]
    assert max(chunk.str.len_bytes().sum() for chunk in view.chunks()) <= 400
    assert not opened[0].closed
    del view
    assert opened[0].closed
