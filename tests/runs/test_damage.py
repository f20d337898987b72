"""Any file of a run may be lost, cut short or changed. It is named, and nothing else is lost."""

import re
import shutil

import numpy as np
import pytest

import seqlabel
from seqlabel import InputError
from tests.runs import helpers
from tests.runs.helpers import NEWEST, OLDER, contents, finished, outcome, resume, unfinished


def damages(path):
    """Puts each kind of damage in the file's place, and then the file again."""
    original = path.read_bytes()
    flipped = original[:-1] + bytes([original[-1] ^ 1])
    for damaged in b"", original[: len(original) // 2], flipped, b"{}":
        path.write_bytes(damaged)
        yield
    path.unlink()
    yield
    path.write_bytes(original)


def files_in(run, pattern):
    return [path for path in sorted(run.glob(pattern)) if path.is_file() and path.stat().st_size]


def test_each_file_that_prediction_needs(tmp_path):
    run = helpers.copy(finished(), tmp_path)
    shutil.rmtree(run / "models/1/checkpoints")
    (run / "results.json").rename(tmp_path / "results.json")
    paths = files_in(run, "**/*")
    (tmp_path / "results.json").rename(run / "results.json")
    assert len(paths) >= 9
    for path in paths:
        for _ in damages(path):
            with pytest.raises(InputError, match=re.escape(path.name)):
                seqlabel.load(run)
    models = seqlabel.load(run), seqlabel.load(finished())
    np.testing.assert_array_equal(*(model.predict_proba(helpers.PROBES) for model in models))


def test_damaged_results_are_written_again(tmp_path):
    run = helpers.copy(finished(), tmp_path)
    for _ in damages(run / "results.json"):
        if (run / "results.json").exists():
            with pytest.raises(InputError, match=r"results\.json .* Delete it"):
                resume(run)
        else:
            resume(run)
            assert outcome(run) == outcome(finished())


def test_each_file_of_a_checkpoint(tmp_path):
    from seqlabel.runs import checkpoints

    run = helpers.copy(unfinished(), tmp_path)
    paths = files_in(run / NEWEST, "**/*")
    assert len(paths) > 10
    for path in paths:
        for _ in damages(path):
            with pytest.raises(InputError, match=rf"{re.escape(path.name)}.*the checkpoint before it"):
                checkpoints.load_newest(run / "models/1", {}, dict)


@pytest.mark.parametrize("lost", [[NEWEST], [NEWEST, OLDER]])
def test_without_its_damaged_checkpoints_a_run_resumes_to_the_same_bits(lost, tmp_path):
    run = helpers.copy(unfinished(), tmp_path)
    for name in lost:
        (run / name / "latest" / "_METADATA").write_text("")
        saved = contents(run)
        with pytest.raises(InputError, match=re.escape(f"Delete {run / name} to resume")):
            resume(run)
        assert contents(run) == saved
        shutil.rmtree(run / name)
    resume(run)
    assert outcome(run) == outcome(finished())


@pytest.mark.parametrize("name", ["initial.safetensors", "text/text.json"])
def test_what_a_model_starts_from(name, tmp_path):
    run = helpers.copy(unfinished(), tmp_path)
    for _ in damages(run / "models/1" / name):
        with pytest.raises(InputError, match=f"{name} is missing or damaged"):
            resume(run)
    assert contents(run) == contents(unfinished())


def test_an_unfinished_run_predicts_with_its_best_epoch_so_far(caplog):
    model = seqlabel.load(unfinished())
    assert "has not finished" in caplog.text
    np.testing.assert_equal(dict(model.fold_models[0].weights), helpers.weights(unfinished()))
    with pytest.raises(InputError, match="seqlabel resume"):
        model.report()
