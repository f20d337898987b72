import csv
import io
import json

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from seqlabel.analysis.predictions import write_predictions
from seqlabel.errors import InputError

PROBABILITIES = np.array([[0.9, 0.1], [0.25, 0.75]], np.float32)
AWKWARD = st.sampled_from(
    ["label", "input_label", "probabilities", "probability_label", "*", "^a$", "", "=a", "'=a"]
)
NAMES = st.lists(AWKWARD | st.text('a"\\,\n\r好', max_size=3), min_size=2, max_size=2, unique=True)


def written(classes=("no", "yes"), ids=None, **options):
    """Two rows in three chunks, the first of them empty."""
    table = pl.DataFrame({"id": ["007", "8"]} if ids is None else ids)
    chunks = [(PROBABILITIES[rows], table[rows]) for rows in (slice(0, 0), slice(0, 1), slice(1, 2))]
    stream = io.BytesIO()
    assert write_predictions(stream, chunks, classes, **options) == 2
    return stream.getvalue().decode()


def records(**options):
    return [json.loads(line) for line in written(**options).split("\n")[:-1]]


def cells(**options):
    return list(csv.reader(io.StringIO(written(format="csv", **options), newline="")))


@pytest.mark.parametrize("top_k", [None, 5])
def test_json_lines(top_k):
    assert records(top_k=top_k) == [
        {"id": "007", "label": "no", "probabilities": {"no": 0.9, "yes": 0.1}},
        {"id": "8", "label": "yes", "probabilities": {"no": 0.25, "yes": 0.75}},
    ]
    assert [row["label"] for row in records(ids={}, thresholds=[0.95, 0.5], top_k=top_k)] == [[], ["yes"]]


def test_top_k_is_in_order():
    assert list(records(top_k=2)[1]["probabilities"]) == ["yes", "no"]
    assert records(top_k=1)[1]["probabilities"] == {"yes": 0.75}


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({}, "id,label,no,yes\n007,no,0.9,0.1\n8,yes,0.25,0.75\n"),
        ({"top_k": 1}, "id,label,label_1,probability_1\n007,no,no,0.9\n8,yes,yes,0.75\n"),
        ({"thresholds": [0.2, 0.5]}, 'id,label,no,yes\n007,no,0.9,0.1\n8,"no,yes",0.25,0.75\n'),
        ({"submission": "prediction=probability"}, "id,prediction\n007,0.1\n8,0.75\n"),
        ({"submission": "probabilities"}, "id,no,yes\n007,0.9,0.1\n8,0.25,0.75\n"),
        ({"submission": "target=label"}, "id,target\n007,no\n8,yes\n"),
        ({"submission": "tags=label", "thresholds": [0.2, 0.5]}, "id,tags\n007,no\n8,no yes\n"),
    ],
)
def test_csv(options, expected):
    assert written(format="csv", **options) == expected


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"submission": "prediction"}, "NAME=label"),
        ({"submission": "p=probability", "thresholds": [0.5, 0.5]}, "positive class"),
        ({"submission": "label", "top_k": 2}, "--top-k"),
        ({"submission": "label", "format": "jsonl"}, "--output-format"),
    ],
)
def test_impossible_submissions_are_refused(options, message):
    with pytest.raises(InputError, match=message):
        written(**options)


def test_formulas_stay_text_and_numbers_stay_numbers(caplog):
    assert cells(classes=["-1", "=A1"], ids={"@id": [" -1+2", None], "n": ["-2.5e3", "+cmd"]}) == [
        ["'@id", "n", "label", "-1", "'=A1"],
        ["' -1+2", "-2.5e3", "-1", "0.9", "0.1"],
        ["", "'+cmd", "'=A1", "0.25", "0.75"],
    ]
    assert "before 5 cells" in caplog.text


@given(NAMES, NAMES, st.sampled_from([None, 2]))
def test_no_name_loses_anything(classes, id_names, top_k):
    ids = dict(zip(id_names, [["a", "b"], ["c", 'd"\n']], strict=True))
    expected = ["b", 'd"\n', classes[1], dict(zip(classes, [0.25, 0.75], strict=True))]
    assert list(records(classes=classes, ids=ids, top_k=top_k)[1].values()) == expected
    header, _, row = cells(classes=classes, ids=ids, top_k=top_k)
    assert len(set(header)) == len(row) == (7 if top_k else 5)
    assert row[:2] == expected[:2] and header[2] == "label" and "0.75" in row


@pytest.mark.parametrize("name", ["*", "^a$", ""])
@pytest.mark.parametrize("top_k", [None, 2])
def test_a_name_is_never_a_pattern(name, top_k):
    options = {"classes": ["b", name], "ids": {name: ["x", "y"]}, "top_k": top_k}
    assert records(**options)[1] == {name: "y", "label": name, "probabilities": {"b": 0.25, name: 0.75}}
    assert [row[0] for row in cells(**options)] == [name, "x", "y"]


def test_each_chunk_is_flushed_before_the_next_is_asked_for():
    sink = io.BytesIO()

    def chunks():
        yield PROBABILITIES, None
        assert sink.getvalue().count(b"\n") == 2

    assert write_predictions(io.BufferedWriter(sink), chunks(), ["a", "b"]) == 2


def test_no_rows():
    for format, expected in (("csv", b"label,a,b\n"), ("jsonl", b"")):
        write_predictions(stream := io.BytesIO(), [], ["a", "b"], format=format)
        assert stream.getvalue() == expected
