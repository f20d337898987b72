"""A run that was trained with a scan which this platform lacks."""

import numpy as np

import seqlabel
from tests.runs import helpers


def with_unusable_scan(run, folder):
    """No platform has a parallel scan for this cell, so it stands for one that only another has."""
    run = helpers.copy(run, folder)
    helpers.edit(run / "run.json", lambda manifest: manifest["settings"].update(scan="parallel"))
    return run


def test_it_predicts_the_same(tmp_path):
    model = seqlabel.load(with_unusable_scan(helpers.finished(), tmp_path))
    expected = seqlabel.load(helpers.finished()).predict_proba(helpers.PROBES)
    np.testing.assert_array_equal(model.predict_proba(helpers.PROBES), expected)


def test_it_resumes_to_the_same_weights_and_says_so(tmp_path, capsys):
    run = with_unusable_scan(helpers.unfinished(), tmp_path)
    helpers.resume(run)
    assert "--scan parallel can't run here" in capsys.readouterr().err
    np.testing.assert_equal(helpers.weights(run), helpers.weights(helpers.finished()))
