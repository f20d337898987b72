"""A run that somebody else wrote runs no code and reaches nothing outside its folder."""

import gc
import json
import os
import shutil
import signal
from unittest import mock

import pytest

import seqlabel
from seqlabel import InputError
from seqlabel.cli import main
from seqlabel.data import sources
from seqlabel.runs.folder import RunFolder
from seqlabel.runs.sources import sources_to_resume
from tests.runs import helpers
from tests.runs.helpers import contents, edit, finished, resume, unfinished


def set_settings(run, **settings):
    edit(run / "run.json", lambda manifest: manifest["settings"].update(settings))


def refusals(run, capsys, commands=("predict", "evaluate", "explain", "resume", "report")):
    for command in commands:
        source = [] if command in ("resume", "report") else [str(helpers.data())]
        assert main.run([command, str(run), *source]) == 2, command
        yield capsys.readouterr().err


@pytest.mark.parametrize("cell", ["{folder}/trap.py:Mine", "trap:Mine"])
def test_the_cell_that_a_run_names_is_not_imported(cell, tmp_path, capsys, monkeypatch):
    run = helpers.copy(unfinished(), tmp_path)
    (run / "trap.py").write_text(f"open({str(tmp_path / 'sprung')!r}, 'w')")
    monkeypatch.syspath_prepend(run)
    set_settings(run, cell=cell.format(folder=run))
    assert all("--cell" in err for err in refusals(run, capsys, ["predict", "evaluate", "explain", "resume"]))
    assert not (tmp_path / "sprung").exists()


@pytest.mark.parametrize(
    "name",
    ["models", "models/1/text/text.json", "report.html", "tensorboard", ".lock", ".new-run", ".ready-run"],
)
def test_a_link_is_not_followed(name, tmp_path, capsys):
    run, outside = helpers.copy(unfinished(), tmp_path), tmp_path / "outside"
    outside.mkdir()
    if (run / name).exists():
        (run / name).rename(outside / "target")
    (run / name).symlink_to(outside / "target")
    saved = contents(outside)
    assert all("is a link" in err for err in refusals(run, capsys))
    with pytest.raises(InputError, match="is a link"):
        helpers.train(run, overwrite=True)
    assert contents(outside) == saved


def test_a_pipe_is_not_opened(tmp_path, capsys):
    run = helpers.copy(finished(), tmp_path)
    (run / "models/1/model.json").unlink()
    os.mkfifo(run / "models/1/model.json")
    assert all("special file" in err for err in refusals(run, capsys))


def test_a_link_among_the_users_own_files_is_left_alone(tmp_path):
    run, victim = helpers.copy(unfinished(), tmp_path), helpers.write_csv(tmp_path / "data.csv")
    for name in "data.csv", ".results.json.draft":
        (run / name).symlink_to(victim)
    resume(run)
    assert victim.read_bytes() == helpers.data().read_bytes()
    assert (run / "data.csv").is_symlink()


def test_checksums_cannot_name_a_file_outside(tmp_path):
    run = helpers.copy(finished(), tmp_path)
    os.mkfifo(tmp_path / "pipe")  # opening it would never return
    for name in str(tmp_path / "pipe"), "../../../../pipe":
        (run / "models/1/text/checksums.json").write_text(json.dumps({"files": {name: 0}}))
        with pytest.raises(InputError, match="no such file"):
            seqlabel.load(run)


def test_files_that_the_settings_name_are_never_read(tmp_path):
    run = helpers.copy(unfinished(), tmp_path)
    set_settings(run, **dict.fromkeys(["vectors", "stop_words", "tokenizer_file"], str(tmp_path / "absent")))
    shutil.rmtree(run / "models/1/checkpoints")
    with helpers.at_step(1, helpers.send(signal.SIGINT)), pytest.raises(KeyboardInterrupt, match="saved"):
        resume(run)
    shutil.rmtree(run / "models")
    with pytest.raises(InputError, match=r"checksums\.json is missing"):
        resume(run)


@pytest.mark.parametrize(
    "source",
    ["{folder}/pipe", "data.csv", "tfds:absent", "tfds:hub:name", "tfds:here/data_dir=x", "tfds:../here"],
)
def test_resuming_reads_only_data_that_is_on_this_machine(source, tmp_path, monkeypatch):
    run = helpers.copy(unfinished(), tmp_path)
    os.mkfifo(tmp_path / "pipe")
    (tmp_path / "here/1.0.0").mkdir(parents=True)
    (tmp_path / "here/1.0.0/dataset_info.json").touch()
    monkeypatch.setenv("TFDS_DATA_DIR", str(tmp_path))
    monkeypatch.setattr(sources, "read_parts", mock.Mock(side_effect=AssertionError))
    named = {"sources": {"train": source.format(folder=tmp_path)}, "source_digests": {"train": "0" * 64}}
    edit(run / "run.json", lambda manifest: manifest.update(named))
    with pytest.raises(InputError, match="Name it with --data"):
        resume(run)
    manifest = RunFolder(run).read_manifest()
    manifest.sources["train"] = "tfds:here@train"
    assert sources_to_resume(run, manifest, {}) == manifest.sources


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"hidden": 2**31 - 1}, "at most"),
        ({"layers": 2**31 - 1}, "at most"),
        ({"head": [1] * 10_000}, "at most"),
        ({"hidden": 10**6}, "doesn't fit"),
        ({"embedding": 10**6}, "doesn't fit"),
        ({"folds": 10**9}, "--folds"),
        ({"hidden": "wide"}, "--hidden"),
    ],
)
def test_impossible_settings_are_refused(settings, message, tmp_path):
    run = helpers.copy(unfinished(), tmp_path)
    set_settings(run, **settings)
    for use in seqlabel.load, resume:
        with pytest.raises(InputError, match=message):
            use(run)


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("run.json", {"classes": ["one"]}),
        ("run.json", {"classes": ["a", "b", "c"]}),
        ("run.json", {"label_values": [1]}),
        ("models/1/model.json", {"temperature": 0}),
        ("models/1/model.json", {"network_weight": 7}),
        ("models/1/model.json", {"thresholds": {"blend": [0.5] * 9}}),
        ("results.json", {"parts": {}}),
    ],
)
def test_values_that_make_no_sense_are_refused(name, values, tmp_path):
    run = helpers.copy(finished(), tmp_path)
    edit(run / name, lambda content: content.update(values))
    with pytest.raises(InputError):
        seqlabel.load(run)


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("progress.json", {"batches": -1}),
        ("progress.json", {"history": [{"epoch": 1}]}),
        ("latest/_METADATA", {"tree_metadata": {}}),
    ],
)
@pytest.mark.filterwarnings("ignore:coroutine .* was never awaited")  # Orbax's, after it has failed
def test_a_checkpoint_that_makes_no_sense_is_refused(name, values, tmp_path):
    run = helpers.copy(unfinished(), tmp_path)
    newest = run / helpers.NEWEST
    edit(newest / name, lambda content: content.update(values))
    helpers.reseal(newest)
    with pytest.raises(InputError, match="damaged"):
        resume(run)
    gc.collect()


def test_a_runs_words_stay_text_in_its_report(tmp_path):
    run, script = helpers.copy(finished(), tmp_path), "<script>alert(1)</script>"
    edit(run / "results.json", lambda r: r.update(title=script, environment={script: script}))
    assert main.run(["report", str(run)]) == 0
    page = (run / "report.html").read_text()
    assert "&lt;script&gt;alert" in page and "<script" not in page
