"""Runs that an earlier release wrote keep their meaning, and those of a later one are refused by name."""

import dataclasses
import json
import shutil
from pathlib import Path

import numpy as np
import pytest

import seqlabel
from seqlabel import InputError
from seqlabel.config.presets import PLAIN
from seqlabel.config.text import TextSettings
from seqlabel.runs import manifest
from tests.runs import helpers

STORED = Path(__file__).with_name("stored") / "format-1"
each_format = pytest.mark.parametrize("stored", sorted(STORED.parent.glob("format-*")), ids=lambda p: p.name)


def expected_of(stored):
    return json.loads((stored / "expected.json").read_bytes())


def assert_predicts_as_stored(model, stored, tolerance=1e-5):
    expected = expected_of(stored)
    for member, probabilities in expected["probabilities"].items():
        found = model.predict_proba(expected["probes"], member)
        np.testing.assert_allclose(found, probabilities, atol=tolerance)


@each_format
def test_the_stored_run_predicts_the_same_and_has_a_report(stored, tmp_path):
    """If this names a setting that the run lacks, give it a neutral value in `manifest.ADDED_SETTINGS`."""
    model = seqlabel.load(stored / "finished")
    assert_predicts_as_stored(model, stored)
    assert "Most confident mistakes" in model.report()
    model.save(tmp_path / "again")
    assert_predicts_as_stored(seqlabel.load(tmp_path / "again"), stored)


@each_format
def test_the_stored_unfinished_run_resumes(stored, tmp_path):
    run, expected = helpers.copy(stored / "unfinished", tmp_path), expected_of(stored)
    with helpers.at_step() as steps:
        model = helpers.resume(run, texts=expected["texts"], labels=expected["labels"])
    assert helpers.STEPS < len(steps) < 2 * helpers.STEPS
    assert_predicts_as_stored(model, stored, tolerance=1e-3)


def test_a_run_does_not_depend_on_the_defaults(monkeypatch):
    settings = seqlabel.load(STORED / "finished").settings
    monkeypatch.setitem(PLAIN, "bidirectional", True)
    monkeypatch.setattr(TextSettings, "extra_vectors", 7)  # any other value is refused without --vectors
    monkeypatch.setattr(TextSettings.__init__, "__defaults__", (*TextSettings.__init__.__defaults__[:-1], 7))
    assert dataclasses.asdict(TextSettings())["extra_vectors"] == 7
    assert seqlabel.load(STORED / "finished").settings == settings


def test_a_setting_that_a_run_lacks_gets_its_neutral_value_and_never_the_default(tmp_path, monkeypatch):
    run = helpers.copy(STORED / "finished", tmp_path)
    helpers.edit(run / "run.json", lambda stored: stored["settings"].pop("min_delta"))
    with pytest.raises(InputError, match="lacks the settings 'min_delta'"):
        seqlabel.load(run)
    monkeypatch.setitem(manifest.ADDED_SETTINGS, "min_delta", 0.25)
    assert seqlabel.load(run).settings.training.min_delta == 0.25
    assert seqlabel.load(STORED / "finished").settings.training.min_delta == 0


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda stored: stored.update(format=99, settings=None), "format 99, and this seqlabel reads format"),
        (lambda stored: stored["settings"].update(warp=9), "newer seqlabel: 'warp'"),
    ],
)
def test_a_newer_run_is_refused_by_name(change, message, tmp_path):
    run = helpers.copy(STORED / "unfinished", tmp_path)
    helpers.edit(run / "run.json", change)
    for use in seqlabel.load, helpers.resume:
        with pytest.raises(InputError, match=message):
            use(run)


def test_a_run_moves_and_needs_no_data(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    source = helpers.write_csv(Path("my data.csv"))
    expected = helpers.train("some runs/run one", source, epochs=1).predict_proba(helpers.PROBES)
    source.unlink()
    shutil.move("some runs/run one", "moved [1]")
    np.testing.assert_array_equal(seqlabel.load("moved [1]").predict_proba(helpers.PROBES), expected)
