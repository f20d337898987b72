"""Every format gives back what an independent writer put in, however the file was saved."""

import bz2
import csv
import gzip
import io
import json
import lzma
import os
import subprocess
import sys

import pandas as pd
import pytest
import xlsxwriter
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from seqlabel.config.reading import ReadingSettings
from seqlabel.data import files, formats, limits, table
from seqlabel.data.sources import read
from seqlabel.errors import InputError

ROWS = [
    ("A fine film, well made", "pos"),
    ('He said "never again"; twice', "neg"),
    ("Two lines\nof café talk", "pos"),
    ("null", "neg"),
    ("one\x85record\u2028only", "pos"),
    ("NA", "neg"),
]
HEADER = ("text", "label")
RECORDS = [dict(zip(HEADER, row, strict=True)) for row in ROWS]
with_folder = settings(max_examples=25, suppress_health_check=[HealthCheck.function_scoped_fixture])


def delimited(rows, **dialect):
    text = io.StringIO()
    csv.writer(text, **dialect).writerows(rows)
    return text.getvalue()


def json_lines(records, **options):
    return "".join(json.dumps(record, **options) + "\n" for record in records)


def workbook(**sheets):
    data = io.BytesIO()
    with xlsxwriter.Workbook(data, {"strings_to_formulas": False}) as book:
        for name, rows in sheets.items():
            sheet = book.add_worksheet(name)
            for number, row in enumerate(rows):
                sheet.write_row(number, 0, row)
    return data.getvalue()


@pytest.fixture
def rows_of(tmp_path):
    def rows_of(name, content, **flags):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        corpus = read(tmp_path / name, ReadingSettings(**flags))
        return list(zip(corpus.texts, corpus.labels, strict=True))

    return rows_of


CLEAN = delimited([HEADER, *ROWS])
QUOTED = delimited([HEADER, *ROWS], quoting=csv.QUOTE_ALL)
SAVED = {
    "clean.csv": CLEAN,
    "bom.csv": "\ufeff" + QUOTED,
    "lf.csv": CLEAN.replace("\r\n", "\n"),
    "cr.csv": CLEAN.replace("\r\n", "\r"),
    "unfinished.csv": CLEAN.rstrip(),
    "semicolons.csv": delimited([HEADER, *ROWS], delimiter=";"),
    "tabs.csv": delimited([HEADER, *ROWS], delimiter="\t"),
    "tabs.tsv": delimited([HEADER, *ROWS], delimiter="\t"),
    "no_ending": CLEAN,
    "UPPER.CSV": CLEAN,
    "header_case.csv": delimited([(" Text ", "LABEL "), *ROWS]),
    "other_names.csv": delimited([("Feedback", "Verdict"), *ROWS]),
    "no_header.csv": delimited(ROWS),
    "reordered.csv": delimited([("label", "id", "text"), *((y, i, x) for i, (x, y) in enumerate(ROWS))]),
    "pandas_index.csv": pd.DataFrame(RECORDS).to_csv(),
    "empty_rows.csv": delimited([(), HEADER, ROWS[0], ("", ""), (" ",), *ROWS[1:], ()]),
    "spaced.csv": QUOTED.replace('","', '", "'),
    "spaced_title.csv": "Reviews,\r\n" + QUOTED.replace('","', '", "'),
    "trailing.csv": CLEAN.replace("\r\n", ",\r\n"),
    "title.csv": "Reviews\r\nExported today, by us\r\n\r\n" + CLEAN,
    "sep_line.csv": "sep=;\r\n" + delimited([HEADER, *ROWS], delimiter=";"),
    "concatenated.csv": delimited([HEADER, *ROWS[:3], HEADER, *ROWS[3:]]),
    "a.csv.gz": gzip.compress(CLEAN.encode()),
    "a.csv.bz2": bz2.compress(CLEAN.encode()),
    "a.jsonl.XZ": lzma.compress(json_lines(RECORDS).encode()),
    "a.jsonl": "\ufeff\n" + json_lines(RECORDS, ensure_ascii=False),
    "lines.json": json_lines(RECORDS),
    "jsonl.txt": json_lines(RECORDS),
    "array.json": json.dumps(RECORDS, indent=1),
    "array.jsonl": json.dumps(RECORDS, indent=1),
    "wrapped.json": json.dumps({"version": 1, "data": RECORDS}),
    "columns.json": pd.DataFrame(RECORDS).to_json(),
    "index.json": pd.DataFrame(RECORDS).to_json(orient="index"),
    "a.parquet": pd.DataFrame(RECORDS).astype({"label": "category"}).to_parquet(),
    "a.xlsx": workbook(data=[HEADER, *ROWS]),
    "title.xlsx": workbook(
        notes=[("About",)], data=[("", "Reviews"), (), *(("", *r) for r in [HEADER, *ROWS])]
    ),
}


@pytest.mark.parametrize("name", SAVED)
def test_a_file_reads_the_same_however_it_was_saved(rows_of, name):
    assert rows_of(name, SAVED[name]) == ROWS


@pytest.mark.parametrize("name", ["clean.csv", "cr.csv", "bom.csv", "a.jsonl", "array.json"])
def test_block_and_frame_boundaries_change_nothing(rows_of, monkeypatch, name):
    monkeypatch.setattr(files, "BLOCK", 7)
    monkeypatch.setattr(formats, "HEAD_BLOCKS", 100 if name.endswith("csv") else 1)
    monkeypatch.setattr(table, "CHUNK_ROWS", 4)
    assert rows_of(name, SAVED[name]) == ROWS


def test_an_ascii_locale_changes_nothing(tmp_path):
    (tmp_path / "café").mkdir()
    (tmp_path / "café/a.txt").write_text("thé", encoding="utf-8")
    (tmp_path / "a.csv").write_bytes(CLEAN.encode())
    code = "from seqlabel.data.sources import read; print(ascii([read('a.csv').texts, read('.').labels]))"
    ascii_only = os.environ | {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    output = subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path, env=ascii_only, text=True)
    assert output.strip() == ascii([[text for text, _ in ROWS], ["café"]])


def labelled(alphabet):
    return st.lists(st.tuples(st.text(alphabet), st.sampled_from(["pos", "neg"])), min_size=1, max_size=8)


ANY = st.characters(codec="utf-8") | st.sampled_from(',;|\t"\r\n \x85\u2028\ufeff\0\\')
WRITERS = {
    "a.csv": lambda rows: delimited([HEADER, *rows]),
    "b.csv": lambda rows: delimited([HEADER[::-1], *(row[::-1] for row in rows)], delimiter=";"),
    "a.tsv": lambda rows: delimited([HEADER, *rows], delimiter="\t"),
    "a.jsonl": lambda rows: json_lines(({"text": x, "label": y} for x, y in rows), ensure_ascii=False),
    "a.json": lambda rows: json.dumps([{"text": x, "label": y} for x, y in rows]),
    "a.parquet": lambda rows: pd.DataFrame(rows, columns=HEADER).to_parquet(),
}


@pytest.mark.parametrize("name", WRITERS)
@with_folder
@given(rows=labelled(ANY))
def test_any_text_survives_a_round_trip(rows_of, name, rows):
    rows = [*rows, ("the end", "pos")]
    assert rows_of(name, WRITERS[name](rows)) == rows


@with_folder
@given(rows=labelled(ANY.filter(lambda character: character not in "\r\n")))
def test_any_line_survives_fasttext_and_unquoted_tsv(rows_of, rows):
    rows = [*rows, ("the end", "pos")]
    assert rows_of("a.txt", "".join(f"__label__{y} {x}\n" for x, y in rows)) == rows
    rows = [(x.replace("\t", ""), y) for x, y in rows]
    assert rows_of("a.tsv", "".join(f"{y}\t{x}\n" for x, y in [HEADER, *rows]), quoting=False) == rows


@with_folder
@given(rows=labelled(st.characters(categories=["L", "M", "N", "P", "S"]) | st.sampled_from(" \n")))
def test_any_cell_survives_a_workbook(rows_of, rows):
    rows = [(f"({text})", label) for text, label in rows]
    assert rows_of("a.xlsx", workbook(data=[HEADER, *rows])) == rows


def test_fasttext_labels(rows_of):
    assert rows_of("a.txt", "__label__a\xa0pasted text\n") == [("pasted text", "a")]
    assert rows_of("a.txt", "__label__10\tten\n\nlast __label__2\n") == [("ten", "10"), ("last", "2")]
    assert rows_of("a.txt", "__label__a __label__b both\n__label__b x__label__y\n") == [
        ("both", ["a", "b"]),
        ("x__label__y", ["b"]),
    ]


def test_stray_quotes_in_tab_separated_text_are_text(rows_of):
    rows = [('"Hi" she said', "ham"), ('"never closed', "spam"), ("plain words", "ham"), ('a 5" nail', "ham")]
    assert rows_of("messages", "".join(f"{y}\t{x}\n" for x, y in rows)) == rows


@pytest.mark.parametrize("separator", ",\t")
@pytest.mark.parametrize("order", [1, -1])
def test_two_stray_quotes_never_swallow_rows(rows_of, separator, order):
    rows = [("fine", "pos"), ('"opens', "neg"), ("between", "pos"), ('closes"', "neg"), ("last", "neg")]
    content = "".join(separator.join(row[::order]) + "\n" for row in [HEADER, *rows])
    with pytest.raises(InputError, match=r"line 3.*--no-quoting"):
        rows_of("a.csv", content)
    assert rows_of("a.csv", content, quoting=False) == rows
    assert len(rows_of("a.csv", content, quoting=True)) == 3


def test_a_label_that_is_also_a_column_name_makes_no_header(rows_of):
    rows = [("what a fine film", "review"), ("where is my order", "question"), ("dull and slow", "review")]
    assert rows_of("a.csv", delimited(rows)) == rows


def test_an_encoding_can_be_named(rows_of):
    assert rows_of("a.csv", CLEAN.encode("utf-16"), encoding="utf-16") == ROWS
    assert rows_of("a.csv", "text,label\ncafé,a\n".encode("cp1252"), encoding="cp1252") == [("café", "a")]


def test_a_very_long_field_is_read(rows_of):
    rows = [(("word, " * 100 + "\n") * 3000, "pos"), ("short", "neg")]
    assert rows_of("a.csv", delimited([HEADER, *rows])) == rows


def test_typed_cells_become_the_same_labels(rows_of):
    rows = [("a b", "1"), ("c d", "2.5")]
    assert rows_of("a.xlsx", workbook(data=[HEADER, ("a b", 1), ("c d", 2.5)])) == rows
    assert (
        rows_of("a.parquet", pd.DataFrame({"text": ["a b", "c d"], "label": [1, 2.5]}).to_parquet()) == rows
    )
    assert rows_of("a.jsonl", '{"text":"a","label":1.1}\n{"text":"b","label":1.10}') == [
        ("a", "1.1"),
        ("b", "1.10"),
    ]


def test_json_may_nest_and_hold_half_a_surrogate_pair(rows_of):
    content = '{"text": "cut \\ud83d", "meta": {"tags": ["a", 1]}}'
    assert rows_of("a.jsonl", content, label_column=("meta.tags",)) == [("cut \ufffd", ["a", "1"])]


def test_a_sheet_can_be_named(rows_of):
    content = workbook(old=[HEADER, ROWS[0]], new=[HEADER, *ROWS])
    assert rows_of("a.xlsx", content, sheet="new") == ROWS
    with pytest.raises(InputError, match=r"'old', 'new'.*--sheet"):
        rows_of("a.xlsx", content)


REFUSED = {
    "bytes.csv": (
        b"text,label\r\n" + b"fine,pos\r\n" * 40_000 + b"caf\xe9,pos\r\n",
        r"line 40002 .*--encoding",
    ),
    "bytes.json": (b'[\n{"text": "caf\xe9"}]', r"bytes.json, line 2 .*--encoding"),
    "open.csv": ('text,label\nfine,pos\n"never closed,neg\nmore,pos\n', r"line 3: .*--no-quoting"),
    "wide.csv": ('text,label\n"two\nlines",pos\ngood, really,pos\nbad,neg\n', "line 4 has 3 field"),
    "short.csv": ("text,label\nfine,pos\nno label\nbad,neg\n", "line 3 has 1 field"),
    "unlabelled.csv": ("text,label\nfine,pos\nno label, \n", "line 3 has no label.*--where"),
    "unlabelled.jsonl": ('{"text":"a","label":1}\n\n{"text":"b","label":NaN}\n', "line 3 has no label"),
    "unlabelled.txt": ("__label__a fine\nno label\n", "line 2 has no label"),
    "unlabelled.xlsx": (workbook(data=[(), HEADER, ROWS[0], (), ("no label",)]), "row 5 has no label"),
    "textless.csv": ("text,label\n,pos\n,neg\n", "[Ee]very text.* is empty"),
    "title.csv": ("Our survey\n" + delimited(ROWS), "title: 'Our survey'"),
    "unsure.csv": ("good,a\nbad,b\n", "--header or --no-header"),
    "broken.jsonl": ('{"text":"a","label":1}\n{"text":"b",\n', "line 2 is not valid JSON"),
    "deep.json": ("[" * 100_000, "nests too deeply"),
    "numbers.json": ("[[1, 2]]", "item 1 is not an object"),
    "split.json": (pd.DataFrame(RECORDS).to_json(orient="split"), "one array of rows"),
    "cut.csv.gz": (SAVED["a.csv.gz"][:-12], "cut short"),
    "plain.csv.bz2": (CLEAN, "can't be read"),
    "cut.parquet": (SAVED["a.parquet"][:-12], "as Parquet"),
    "text.xlsx": (CLEAN, "as a workbook"),
    "a.tar": (b"PK", "Unpack it"),
    "a.zip": (b"PK", "cut short"),
    "empty.csv": ("", "no rows"),
    "columns.csv": ("a," * 5000, "limit of 2,000"),
    "header.csv": ("text,label\n", "no rows"),
}


@pytest.mark.parametrize("name", REFUSED)
def test_a_bad_file_is_refused_by_cause_and_place(rows_of, name):
    content, message = REFUSED[name]
    with pytest.raises(InputError, match=message):
        rows_of(name, content)


@pytest.mark.parametrize("name", ["a.csv", "a.jsonl", "a.json"])
def test_a_field_past_the_limit_is_refused(rows_of, name):
    with pytest.raises(InputError, match=r"(line|item) \d holds more than the limit of 20,000,000"):
        rows_of(name, WRITERS[name]([("short", "a")]).replace("short", "x" * (limits.MAX_FIELD + 1)))


def test_sizes_past_the_limits_are_refused(rows_of, monkeypatch):
    monkeypatch.setattr(limits, "FREE_EXPANSION", 1000)
    with pytest.raises(InputError, match="500 times its size"):
        rows_of("a.csv.bz2", bz2.compress(b"\n" * 1_000_000))
    monkeypatch.setattr(limits, "MAX_WHOLE_FILE", 100)
    for name in ("array.json", "a.xlsx"):
        with pytest.raises(InputError, match="limit of 100 bytes"):
            rows_of(name, SAVED[name])
