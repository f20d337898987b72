import csv
import shlex
from pathlib import Path

import numpy as np
import pytest

import seqlabel
from seqlabel.analysis.mistakes import excerpt
from seqlabel.cli.main import run

STOPPING = {"monitor": "loss"}
FLIPPED = [7, 30, 61, 98]
HOSTILE = '=1+1 <script>alert("x")</script> great great'
STORED = Path(__file__).parents[1] / "runs/stored/format-1"


def write(path, rows, encoding="utf-8"):
    with path.open("w", newline="", encoding=encoding) as file:
        csv.writer(file).writerows([("id", "text", "label", "use"), *rows])
    return path


def read(path):
    with path.open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def listed(*arguments, out):
    assert run(["mistakes", *map(str, arguments), "--out", str(out)]) == 0
    return read(out) if out.suffix == ".csv" else out.read_text("utf-8")


@pytest.fixture(scope="module")
def rows(reviews):
    """Each row's id is its number."""
    texts, labels = reviews(600)
    for row in FLIPPED:
        labels[row - 1] = {"bad": "good", "good": "bad"}[labels[row - 1]]
    pairs = enumerate(zip(texts, labels, strict=True), 1)
    return [(row, f"{text} é", label, "no" if row % 9 == 0 else "yes") for row, (text, label) in pairs]


@pytest.fixture(scope="module")
def folder(tmp_path_factory, rows, tiny):
    folder = tmp_path_factory.mktemp("mistakes")
    columns = {"text_column": "text", "label_column": "label", "id_column": "id", "encoding": "cp1252"}
    source = write(folder / "train.csv", rows, "cp1252")
    seqlabel.train(
        source, folder / "run", folds=3, where="use == yes", verbose=False, **columns | tiny | STOPPING
    )
    return folder


def test_training_rows_are_judged_out_of_fold_and_wrong_labels_come_first(folder, rows, tmp_path):
    found = listed(folder / "run", folder / "train.csv", out=tmp_path / "m.csv")
    assert sorted(int(row["row"]) for row in found[:4]) == FLIPPED
    assert all(row["id"] == row["row"] and row["text"] == rows[int(row["row"]) - 1][1] for row in found)
    stored = read(folder / "run/out_of_fold.csv")
    expected = {
        row["id"]: 1 - float(row[row["true_label"]]) for row in stored if row["label"] != row["true_label"]
    }
    confidence = {row["id"]: float(row["confidence"]) for row in found}
    assert confidence == pytest.approx(expected, abs=1e-5)
    assert list(confidence.values()) == sorted(confidence.values(), reverse=True)


def test_rows_are_known_again_after_they_are_sorted_and_corrected_and_the_run_is_saved(
    folder, rows, tmp_path
):
    before = listed(folder / "run", folder / "train.csv", out=tmp_path / "before.csv")
    edited = [
        (i, text, before[0]["label"] if str(i) == before[0]["id"] else label, use)
        for i, text, label, use in rows
    ]
    seqlabel.load(folder / "run").save(tmp_path / "saved")
    source = write(tmp_path / "edited.csv", edited[::-1])
    after = listed(tmp_path / "saved", source, "--where", "use == yes", out=tmp_path / "after.csv")
    expected = {row["id"]: float(row["confidence"]) for row in before[1:]}
    assert {row["id"]: float(row["confidence"]) for row in after} == pytest.approx(expected, abs=1e-5)


def test_rows_are_the_sources_own_after_a_filter_and_a_test_fraction(rows, tiny, tmp_path):
    columns = {"text_column": "text", "label_column": "label", "id_column": "id", "where": "use == yes"}
    source, splits = write(tmp_path / "a.csv", rows), {"folds": 2, "test_fraction": 0.25}
    model = seqlabel.train(source, tmp_path / "run", verbose=False, **columns | splits | tiny | STOPPING)
    stored = read(tmp_path / "run/out_of_fold.csv")
    assert len(stored) < 450 and all(row["row"] == row["id"] for row in stored)
    named = [mistake for part in model.results["parts"].values() for mistake in part["mistakes"]]
    assert set(FLIPPED) <= {mistake["source_row"] for mistake in named}


def test_users_text_stays_text_and_an_unknown_label_comes_last(folder, tmp_path):
    new = [("<i>", "dull", "<u>", ""), ("@id", HOSTILE, "bad", ""), ("3", "great", "good", "")]
    source = write(tmp_path / "new.csv", new)
    first, last = listed(folder / "run", source, out=tmp_path / "m.csv")
    assert (first["text"], first["id"], first["label"]) == (f"'{HOSTILE}", "'@id", "good")
    assert (last["true_label"], last["confidence"]) == ("<u>", "")
    page = listed(folder / "run", source, out=tmp_path / "m.html")
    assert not any(tag in page for tag in ("<script", "<i>", "<u>"))
    assert "labels of 2 of 3 rows" in page and "&lt;script&gt;" in page
    assert ">great</mark>" in page and "<b>Row 2</b>" in page


@pytest.mark.parametrize(("name", "expected"), [("m.csv", []), ("m.html", "None.")])
def test_no_mistakes(name, expected, folder, tmp_path):
    source = write(tmp_path / "new.csv", [(1, "dull", "bad", ""), (2, "great", "good", "")])
    found = listed(folder / "run", source, out=tmp_path / name)
    assert found == expected or expected in found


def test_no_file_is_replaced_unasked_and_the_source_never(folder, tmp_path, capsys):
    source = write(tmp_path / "new.csv", [(1, "dull", "good", ""), (2, "great", "good", "")])
    before, command = source.read_bytes(), ["mistakes", str(folder / "run"), str(source), "--out"]
    (tmp_path / "m.csv").write_text("mine")
    for out, more, message in [
        ("new.csv", ["--overwrite"], "would be lost"),
        ("m.csv", [], "add --overwrite"),
        ("m.xlsx", [], ".html or .csv"),
    ]:
        assert run([*command, str(tmp_path / out), *more]) == 2
        assert message in capsys.readouterr().err
    assert source.read_bytes() == before and (tmp_path / "m.csv").read_text() == "mine"
    assert len(listed(folder / "run", source, "--overwrite", out=tmp_path / "m.csv")) == 1


def test_the_command_that_training_prints_works_with_several_labels(
    reviews, tiny, tmp_path, monkeypatch, capsys
):
    monkeypatch.chdir(tmp_path)
    texts, labels = reviews()
    lines = [f"__label__{label} __label__any {text}" for text, label in zip(texts, labels, strict=True)]
    Path("my data.txt").write_text("\n".join([*lines, f"__label__bad {lines[1]}", "__label__any dull"]))
    flags = [f"--{name.replace('_', '-')}={value}" for name, value in tiny.items() if name != "report"]
    assert run(["train", "my data.txt", "--no-report", *flags]) == 0
    command = capsys.readouterr().err.partition("To read its mistakes: seqlabel ")[2].splitlines()[0]
    assert run(shlex.split(command)) == 0
    assert "--folds 5" in capsys.readouterr().err
    page = Path("mistakes.html").read_text("utf-8")
    assert "<b>Row 121</b>" in page and "<b>Row 122</b>" in page


def test_a_run_of_format_1(tmp_path):
    source = write(
        tmp_path / "new.csv", [(1, "the film was great", "bad", ""), (2, "a dull plot", "bad", "")]
    )
    found = listed(
        STORED / "finished", source, "--text-column=text", "--label-column=label", out=tmp_path / "m.csv"
    )
    assert [row["row"] for row in found] == ["1"]


def test_a_long_text_is_shown_where_it_weighs_most():
    text = "x " * 500 + "key"
    shown = excerpt(text, [(token, np.float32(token == "key")) for token in text.split()])
    assert len(shown["text"]) == 500 and len(shown["tokens"]) < 100 and shown["tokens"][-1] == ("key", 1)
