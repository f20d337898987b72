"""Files that could pass for something else are read rightly or refused, and advised flags work when typed."""

import io
import json
import re
import shlex
import zipfile

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import xlsxwriter
from hypothesis import given
from hypothesis import strategies as st

from seqlabel.cli.main import inspect, parser_of
from seqlabel.config.fields import convert
from seqlabel.config.reading import ReadingSettings
from seqlabel.data import table
from seqlabel.data.corpus import Corpus
from seqlabel.data.sources import read, read_parts, stream
from seqlabel.errors import InputError

TEXTS = [f"our train was {word} today" for word in ("late", "clean", "cold", "quick")]
MOODS = ["sad", "glad", "sad", "glad"]
FLAG = r"""--[a-z-]+(?: "[^"]*"| '[^']*'| [^\s=]+=\S*)*"""


def csv(**columns):
    return pd.DataFrame({"text": TEXTS, **columns}).to_csv(index=False)


def jsonl(**columns):
    return pd.DataFrame({"text": TEXTS, **columns}).to_json(orient="records", lines=True)


def parquet(labels, **columns):
    features = {"label": {"_type": "ClassLabel", "names": ["sad", "glad"]}, "text": {"_type": "Value"}}
    metadata = {"huggingface": json.dumps({"info": {"features": features}})}
    data = io.BytesIO()
    pq.write_table(
        pa.table({"text": TEXTS[: len(labels)], "label": labels, **columns}, metadata=metadata), data
    )
    return data.getvalue()


def zipped(**files):
    data = io.BytesIO()
    with zipfile.ZipFile(data, "w") as archive:
        for name, content in files.items():
            archive.writestr(f"{name}.csv", content)
    return data.getvalue()


def typed(flags):
    values = parser_of(inspect).parse(["SOURCE", *shlex.split(flags)])
    del values["source"]
    return ReadingSettings(**convert(values, ReadingSettings))


@pytest.fixture
def write(tmp_path):
    def write(name, content):
        for file, data in content.items() if isinstance(content, dict) else [("", content)]:
            (path := tmp_path / name / file).parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(data.encode() if isinstance(data, str) else data)
        return tmp_path / name

    return write


SHARDS = {f"train-0000{n}-of-00002.parquet": parquet([0, 1]) for n in range(2)}
READ = {
    "lone.jsonl": (jsonl(label=[[mood] for mood in MOODS]), MOODS),
    "pairs.jsonl": (jsonl(label=[[0], [0, 1], [1], []]), [["0"], ["0", "1"], ["1"], []]),
    "joined.csv": (("\ufeff" + csv(label=MOODS)) * 2, MOODS * 2),
    "joined.jsonl": (("\ufeff" + jsonl(label=MOODS)) * 2, MOODS * 2),
    "comma.csv": (csv(label=["2", "2,0", "3,0", "3"]), ["2", "2", "3", "3"]),
    "region.csv": (csv(label=["NA", "EU", "NA", "EU"]), ["NA", "EU", "NA", "EU"]),
    "languages.csv": (csv(label=["C", "C#", "C++", "C"]), ["C", "C#", "C++", "C"]),
    "names.parquet": (parquet([0, 1, 0, 1]), MOODS),
    "zone.parquet": (parquet([0, 1], at=pa.array([1, 2], pa.timestamp("s", "-03:30"))), MOODS[:2]),
    "shards": (SHARDS, MOODS),
    "overflow.csv": (
        "a,b,,\n"
        + "".join(f"{y},{x},,\n" for x, y in zip(TEXTS, MOODS, strict=True))
        + "sad,it was, oh so, very slow\n",
        [*MOODS, "sad"],
    ),
    "dated.csv": (csv(day=["3/1/2021", "3/2/2021"] * 2, mood=MOODS), MOODS),
    "a.csv.zip": (zipped(a=csv(label=MOODS)), MOODS),
}


@pytest.mark.parametrize("name", READ)
def test_it_is_read(write, name):
    content, labels = READ[name]
    assert read(write(name, content)).labels == labels


def task(mood, person):
    return {"annotations": [{"result": [mood]}], "text": "we were late", "updated_by": person}


REFUSED = {
    "one-hot.jsonl": (jsonl(label=[[1, 0], [0, 1]] * 2), "row of 0s and 1s"),
    "one-hot.csv": (csv(label=["[1. 0.]", "[0. 1.]"] * 2), "row of 0s and 1s"),
    "flags.jsonl": (jsonl(label=[[True, False], [False, True]] * 2), "row of 0s and 1s"),
    "soft.jsonl": (jsonl(label=[[0.2, 0.8], [0.7, 0.3]] * 2), "of scores"),
    "days.csv": (csv(sent=["2021-03-01", "2021-03-02"] * 2), "no column that looks like the label"),
    "months.csv": (csv(sent=["Mar 1, 2021", "2 April 2021"] * 2), "no column that looks like the label"),
    "people.csv": (csv(annotator=[1, 1, 2, 2]), "no column that looks like the label"),
    "constant.csv": (csv(lang=["en", "fr"] * 2, spam=[0] * 4), "'lang', 'spam'"),
    "tasks.json": (json.dumps([task(m, n % 2) for n, m in enumerate(MOODS)]), "'annotations' holds objects"),
    "object.csv": (csv(label=[*MOODS[:3], '{"choices": ["sad", "glad"]}']), "line 5: the label is an object"),
    "object.jsonl": (jsonl(label=[*MOODS[:3], {"choices": MOODS[:2]}]), "line 4: the label is an object"),
    "glued.txt": ("__label__sad,we were late\n__label__glad,it was warm\n", "line 1: a label runs on"),
    "sunk.csv": (
        "sad,we were late\nglad,it was warm\nlabel,text\nsad,it was cold\n",
        "header .* stands below",
    ),
    "deep.csv": ("sad,we were so very late\n" * 12 + "label,text\n", "line 13 looks like another table's"),
    "swapped.csv": (csv(label=MOODS) + "label,text\nsad,late\n", "line 6 looks like another table's"),
    "two.zip": (zipped(a="", b=""), "holds 2 files"),
    "shard": (dict([*SHARDS.items()][:1]), "lacks some train shards"),
    "years": ({f"{year}/{mood}/a.txt": "late" for year in (2020, 2021) for mood in MOODS}, "holds folders"),
}


@pytest.mark.parametrize("name", REFUSED)
def test_it_is_refused(write, name):
    content, message = REFUSED[name]
    with pytest.raises(InputError, match=message):
        read(write(name, content))


def test_one_hot_lists_in_memory_are_refused():
    with pytest.raises(InputError, match="row of 0s and 1s"):
        Corpus.of(TEXTS, [[1, 0], [0, 1]] * 2)


BOTH = [["sad"], ["glad"], ["sad"], ["sad", "glad"]]
# The content, the flags given, and the labels that each flag in the message leads to.
ADVISED = {
    "hash.csv": (csv(label=[*MOODS[:3], "sad#glad"]), "", [BOTH, [*MOODS[:3], "sad#glad"]]),
    "printed.csv": (csv(label=list(map(str, BOTH))), "", [BOTH, list(map(str, BOTH))]),
    "inside.jsonl": (
        jsonl(label=[["sad"], ["glad"], ["sad"], ["sad;glad"]]),
        "",
        [BOTH, [*MOODS[:3], "sad;glad"]],
    ),
    "answers.jsonl": (jsonl(label=MOODS, answer=["accept", "accept", "reject", "ignore"]), "", [MOODS[:2]]),
    "gaps.csv": (csv(stars=["1", "NA", "#N/A", "2"]), "", [["1", "2"], ["1", "NA", "#N/A", "2"]]),
    "blank.csv": (csv(**{"a=$b": ["", *MOODS[1:]]}), "--label-column 2", [MOODS[1:]]),
    "unlabelled.parquet": (parquet([0, -1, 1]), "", [MOODS[:2]]),
    "signs.csv": (csv(label=[1, -1, 1, -1]), "--label-map 1=up", [None, ["up", "CLASS"] * 2]),
    "case.csv": (csv(label=["Sad", "glad"] * 2), "--label-map sad=0 glad=1", [None, ["0", "1"] * 2]),
    "twins.csv": (csv(label=["Sad", *MOODS[1:]]), "", [MOODS, ["Sad", *MOODS[1:]]]),
    "at.txt": ("".join(f"{x}@{y}\n" for x, y in zip(TEXTS, MOODS, strict=True)), "", [MOODS]),
    "quotes.csv": ("text;label\nlate;sad\n'warm; dry';glad\ncold;sad\n", "", [MOODS[:3], None]),
    "stray.csv": ('text,label\n"late,sad\nwarm,glad\n', "", [MOODS[:2]]),
    "title.csv": ("Made by,Ann\n" + csv(label=MOODS), "", [MOODS]),
    "words.csv": (csv(label=MOODS) + "comment,topic\n", "", [[*MOODS, "topic"]]),
    "total.csv": (csv(stars=[1, 2, 1, 2]) + "Total,6\n", "", [list("12126")]),
    "unsure.csv": ("we were late,a\nit was warm,b\n", "", [["b"], ["a", "b"]]),
    "text.xlsx": (csv(label=MOODS), "", [MOODS]),
    "cp1252.csv": ("text,label\ncafé,sad\n".encode("cp1252"), "", [["sad"], None]),
    "glued.txt": ("__label__a,b late\n", "", [["a,b"]]),
    "shops": ({f"{mood}/books/a.txt": "late" for mood in MOODS}, "", [["glad", "sad"]]),
}


@pytest.mark.parametrize("name", ADVISED)
def test_an_advised_flag_works_when_typed(write, name):
    content, flags, results = ADVISED[name]
    path = write(name, content)
    with pytest.raises(InputError) as refusal:
        read(path, typed(flags))
    advised = re.findall(FLAG + "(?: merge| keep| csv| cp1252)?", str(refusal.value))
    for flag, labels in zip(advised, results, strict=True):
        if labels:  # the others name a flag without advising a value, or advise one for another cause
            assert read(path, typed(f"{flags} {flag}")).labels == labels


def test_a_column_that_fills_up_late_casts_doubt(write, monkeypatch):
    monkeypatch.setattr(table, "CHUNK_ROWS", 100)
    rows = "".join(f"this is text {n},{n % 2},{'spam' if n >= 100 else ''}\n" for n in range(200))
    with pytest.raises(InputError, match="could be in any of the columns '2', '3'"):
        read(write("a.csv", rows))


def test_parts_may_have_longer_names(write):
    parts = read_parts(write("a", {f"news-{p}/{m}/a.txt": p for p in ("train", "test") for m in MOODS}))
    assert [(part.texts, part.classes) for part in parts.values()] == [
        ([p] * 2, ("glad", "sad")) for p in parts
    ]
    assert list(parts) == ["train", "test"]


@pytest.mark.parametrize("test", [{"test.parquet": parquet([-1, -1])}, {"test.csv": csv(label=[-1] * 4)}])
def test_hidden_test_labels_leave_the_part_out(write, caplog, test):
    assert list(read_parts(write("a", SHARDS | test))) == ["train"]
    assert "The test part is left out" in caplog.text


def test_literal_labels_are_the_stored_ones(write):
    assert read(write("a.parquet", parquet([0, 1])), typed("--literal-labels")).labels == ["0", "1"]
    assert read(write("a.jsonl", READ["lone.jsonl"][0]), typed("--literal-labels")).multi_label
    assert read(write("a.parquet", parquet([0, 1])), typed("--label-map 0=a 1=b")).labels == ["a", "b"]


def test_blank_rows_are_predicted_and_counted(write, tmp_path):
    rows = [("id", "text", "label"), (), (1, "late", "a"), (), (2, "warm", "b"), (3, "cold", "a"), ()]
    with xlsxwriter.Workbook(tmp_path / "a.xlsx") as book:
        sheet = book.add_worksheet()
        for number, row in enumerate(rows):
            sheet.write_row(number, 0, row)
    for path in tmp_path / "a.xlsx", write("a.csv", "".join(",".join(map(str, r)) + "\n" for r in rows)):
        assert Corpus.concat(list(stream(path))).texts == ["", "late", "", "warm", "cold"]
        assert Corpus.concat(list(stream(path, typed("--id-column id")))).texts == ["late", "warm", "cold"]
        assert read(path, typed("--where id>1")).source_rows.tolist() == [4, 5]


@pytest.mark.parametrize("flags", ["", "--limit 3", "--limit 3 --first-rows", "--label-map sad= glad=1"])
def test_a_row_keeps_the_number_that_predict_gives_it(write, monkeypatch, flags):
    monkeypatch.setattr(table, "CHUNK_ROWS", 3)
    folder = write("a", {f"{y}/{x}.txt": x for x, y in zip(TEXTS, MOODS, strict=True)})
    lines = write("a.txt", "".join(f"__label__{y} {x}\n\n" for x, y in zip(TEXTS, MOODS, strict=True)))
    for path in folder, lines, write("b", SHARDS):
        texts, corpus = Corpus.concat(list(stream(path))).texts, read(path, typed(flags))
        rest = corpus.take(range(1, len(corpus)))
        assert [texts[row - 1] for row in rest.source_rows] == corpus.texts[1:]


def test_a_limit_keeps_the_classes_in_proportion(write):
    path = write("a.csv", "text,label\n" + "late,a\n" * 60 + "warm,b\n" * 30 + "cold,c\n")
    assert read(path, typed("--limit 10")).label_counts() == {"a": 6, "b": 3, "c": 1}
    assert read(path, typed("--limit 10 --first-rows")).source_rows.tolist() == list(range(1, 11))


@given(st.lists(st.sets(st.sampled_from("abcde")), min_size=6))
def test_a_limit_keeps_every_class(labels):
    corpus = Corpus.of(["text"] * len(labels), labels)
    assert (len(corpus.spread(6)), corpus.spread(6).classes) == (6, corpus.classes)
