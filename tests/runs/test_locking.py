"""Who may write to a folder, and what --overwrite may remove."""

import signal

import numpy as np
import pytest

import seqlabel
from seqlabel import InputError
from seqlabel.errors import StoppedError
from tests.runs import helpers
from tests.runs.helpers import PROBES, at_step, contents, finished, outcome, resume, train, unfinished

OWN = {"notes.txt": b"a", "models/mine.bin": b"b", "tensorboard/other/events": b"c", ".hidden": b"d"}


@pytest.fixture
def run(tmp_path):
    """A finished run among its user's own files."""
    run = helpers.copy(finished(), tmp_path)
    for name, content in OWN.items():
        (run / name).parent.mkdir(parents=True, exist_ok=True)
        (run / name).write_bytes(content)
    return run


def test_a_run_is_never_overwritten_unasked(run):
    saved = contents(run)
    for write in train, seqlabel.load(run).save:
        with pytest.raises(InputError, match="already holds a run"):
            write(run)
    assert contents(run) == saved


@pytest.mark.parametrize("name", ["results.json", "models", "run.json"])
def test_a_folder_of_other_things_is_not_taken_even_with_overwrite(name, tmp_path):
    (tmp_path / name).write_text('{"made by": "another program"}')
    for out in tmp_path, tmp_path / name:
        with pytest.raises(InputError, match="--out"):
            train(out, overwrite=True)
    assert list(contents(tmp_path)) == [name]


@pytest.mark.parametrize(
    "mistake",
    [
        {"source": "no such file.csv"},
        {"text_column": "txet"},
        {"vectors": "./no such vectors.txt"},
        {"class_weights": ["goood=2"]},
        {"folds": 2, "min_count": 10_000},
        {"hidden": 10**6},
    ],
)
def test_a_mistake_in_the_new_command_leaves_the_old_run(mistake, run):
    saved = contents(run)
    with pytest.raises(InputError):
        train(run, overwrite=True, **mistake)
    assert contents(run) == saved


def test_the_old_run_stays_until_the_new_one_has_finished(run, tmp_path, caplog):
    saved, expected = contents(run), train(None, seed=1).predict_proba(PROBES)
    with at_step(1, helpers.send(signal.SIGINT)), pytest.raises(StoppedError, match=r"resume '.*a run'$"):
        train(run, overwrite=True, seed=1)
    assert contents(run).items() >= saved.items()
    assert seqlabel.load(run).settings.training.seed == 0
    assert "Using the earlier run" in caplog.text

    resume(run)
    np.testing.assert_array_equal(seqlabel.load(run).predict_proba(PROBES), expected)
    assert contents(run).items() >= OWN.items()
    assert not (run / "models/1/linear").exists() and not list(run.glob(".*-run"))


def test_a_kill_while_one_run_replaces_another_leaves_one_of_them_whole(run, tmp_path):
    new = train(None, seed=1)
    expected = [seqlabel.load(run).predict_proba(PROBES), new.predict_proba(PROBES)]
    with helpers.kills(run) as states:
        new.save(run, overwrite=True)
    seeds = []
    for number, state in enumerate(states):
        killed = helpers.lay_out(state, tmp_path / str(number))
        resume(killed)
        model = seqlabel.load(killed)
        seeds.append(model.settings.training.seed)
        np.testing.assert_array_equal(model.predict_proba(PROBES), expected[seeds[-1]])
        assert contents(killed).items() >= OWN.items()
    assert seeds == sorted(seeds) and set(seeds) == {0, 1}


def test_a_second_run_at_one_folder_is_refused_and_does_no_harm(tmp_path):
    model, refused = seqlabel.load(finished()), []

    def intrude():
        for write in (
            lambda: train(tmp_path, overwrite=True),
            lambda: resume(tmp_path),
            lambda: model.save(tmp_path, overwrite=True),
        ):
            with pytest.raises(InputError, match="Another process is writing") as caught:
                write()
            refused.append(caught)

    with at_step(helpers.STEPS + 1, intrude):
        train(tmp_path, blend=True)
    assert len(refused) == 3
    assert outcome(tmp_path) == outcome(finished())


def test_changed_data_is_refused_and_moved_data_is_found(tmp_path):
    run, source = helpers.copy(unfinished(), tmp_path), helpers.write_csv(tmp_path / "data.csv")
    helpers.edit(run / "run.json", lambda manifest: manifest["sources"].update(train=str(source)))
    saved, original = contents(run), source.read_text()
    header, first, second, *rest = original.splitlines(keepends=True)
    for changed in (
        original.replace("dull", "dul", 1),
        original.replace(",bad", ",good", 1),
        "".join([header, second, first, *rest]),
        "".join([header, second, *rest]),
    ):
        source.write_text(changed)
        with pytest.raises(InputError, match=r"train data has changed.*--data"):
            resume(run)
    source.unlink()
    with pytest.raises(InputError, match=r"not at hand.*--data"):
        resume(run)
    with pytest.raises(InputError, match="test data has changed"):
        resume(run, data=helpers.data(), test=helpers.data())
    assert contents(run) == saved
    resume(run, data=helpers.data())
    np.testing.assert_equal(helpers.weights(run), helpers.weights(finished()))
