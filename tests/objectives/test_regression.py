import csv
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn import metrics
from sklearn.base import is_regressor

import seqlabel
from seqlabel import Corpus, InputError
from seqlabel.cli.main import run
from seqlabel.config.reading import ReadingSettings
from seqlabel.objectives import Regression
from seqlabel.training.splits import refuse_measurements, split

STARS = {"bad": 1, "mixed": 3, "good": 5}
READING = ReadingSettings(objective="regression")


@pytest.fixture(scope="module")
def rated(reviews):
    texts, labels = reviews(180, tuple(STARS))
    return texts, np.array([STARS[label] for label in labels], float)


@pytest.fixture(scope="module")
def settings(tiny):
    return tiny | {"objective": "regression", "verbose": False, "epochs": 6}


def test_scores_match_scikit_learn():
    random = np.random.default_rng(0)
    true = random.integers(0, 6, (50, 2)) * [1.0, 100.0]
    predicted = true + random.normal(size=true.shape) * [1, 300]
    objective = Regression(2, means=(2.0, 200.0), deviations=(2.0, 100.0))
    scores, constant = objective.score(true, predicted, ["a", "b"]), np.tile(objective.means, (50, 1))
    expected = {
        "mae": metrics.mean_absolute_error(true, predicted),
        "mse": metrics.mean_squared_error(true, predicted),
        "rmse": metrics.root_mean_squared_error(true, predicted),
        "r2": metrics.r2_score(true, predicted),
        "baseline_mae": metrics.mean_absolute_error(true, constant),
        "baseline_rmse": metrics.root_mean_squared_error(true, constant),
        "spearman": pd.DataFrame(true).rank().corrwith(pd.DataFrame(predicted).rank()).mean(),
    }
    assert {name: scores[name] for name in expected} == pytest.approx(expected)
    assert objective.metric("rmse", true, predicted) == pytest.approx(expected["rmse"])
    alone = objective.score(true[:1], predicted[:1], ["a", "b"])
    assert alone["r2"] is None and alone["spearman"] is None


def test_the_blend_has_the_least_squared_error():
    objective, (a, b) = (
        Regression(1, means=(0.0,), deviations=(3.0,)),
        np.random.default_rng(0).random((2, 9, 1)),
    )
    assert objective.fit_blend(a, b, 0.3 * a + 0.7 * b) == pytest.approx(0.3)
    assert objective.fit_blend(a, b, 2 * a - b) == 1


def test_the_targets_unit_changes_nothing_but_the_unit(rated, settings):
    texts, stars = rated
    plain, moved = (seqlabel.fit(texts, values, **settings) for values in (stars, 1e9 + stars / 8))
    assert plain.summary["validation"]["rmse"] < 0.3 * plain.summary["validation"]["baseline_rmse"]
    assert_allclose((np.array(moved.predict(texts)) - 1e9) * 8, plain.predict(texts), atol=0.01)
    with pytest.raises(InputError, match="not probabilities"):
        plain.predict_proba(texts)


def test_the_scale_and_the_baseline_ignore_the_test_rows(rated, settings):
    texts, values = rated[0], np.random.default_rng(0).exponential(size=180)
    corpus = Corpus.of(texts, values, READING)
    model = seqlabel.fit(corpus, test_fraction=0.25, **settings)
    parts, _ = split({"train": corpus}, model.settings, model.manifest)
    mean = np.mean(parts["train"].labels)
    assert model.manifest.target_means == pytest.approx([mean])
    assert model.summary["test"]["baseline_mae"] == pytest.approx(abs(parts["test"].labels - mean).mean())


def test_the_commands_give_values(rated, settings, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    texts, stars = rated
    pd.DataFrame({"id": range(180), "text": texts, "stars": stars}).to_csv("a.csv", index=False)
    model = seqlabel.train("a.csv", "run", **settings | {"report": True, "blend": True, "folds": 2})

    def command(*arguments):
        assert run(list(arguments)) == 0
        return capsys.readouterr().out

    values = [json.loads(line)["value"] for line in command("predict", "run", "a.csv").splitlines()]
    assert_allclose(values, model.predict(texts))
    scores = json.loads(command("evaluate", "run", "a.csv", "--json"))
    assert scores["rmse"] == pytest.approx(metrics.root_mean_squared_error(stars, values))
    assert model.summary["members"]["linear"]["out-of-fold"]["r2"] > 0.5
    assert command("predict", "run", "a.csv", "--submission", "stars=value").startswith("id,stars\n0,")
    assert "RMSE of the training mean" in command("evaluate", "run", "a.csv")
    assert "Towards: superb" in command("explain", "run", "the plot was superb")
    assert "Target value: min 1.000" in command("inspect", "a.csv", "--objective", "regression")
    assert "Predicted against true" in Path("run/report.html").read_text()
    assert Path("run/out_of_fold.csv").read_text().startswith("row,true_value,value\n1,1.0,")

    pd.DataFrame({"text": texts[:9], "stars": [*stars[:6], 50, *stars[7:9]]}).to_csv("b.csv", index=False)
    command("mistakes", "run", "b.csv", "--out", "m.csv")
    worst = next(csv.DictReader(Path("m.csv").read_text().splitlines()))
    assert (worst["row"], worst["true_value"], worst["text"]) == ("7", "50.0", texts[6])
    command("mistakes", "run", "b.csv", "--out", "m.html")
    assert "Largest errors" in Path("m.html").read_text()
    assert run(["predict", "run", "a.csv", "--top-k", "2"]) == 2


def test_several_targets_of_series_are_matched_by_name(settings, tmp_path, capsys):
    series = np.random.default_rng(0).normal(size=(200, 6))
    targets = pd.DataFrame({"top": series.max(axis=1), "bottom": 1000 * series.min(axis=1)})
    own = {name: value for name, value in settings.items() if name != "embedding"}
    model = seqlabel.fit(
        series, targets, out=tmp_path / "run", **own | {"report": True, "epochs": 4, "repeats": 3}
    )
    scores = model.evaluate(series, targets[["bottom", "top"]])
    assert scores == model.evaluate(series, targets.to_numpy())
    assert min(one["r2"] for one in scores["per_target"].values()) > 0.8
    with pytest.raises(InputError, match="the model has 'top', 'bottom'"):
        model.evaluate(series, targets["top"])
    np.savez(tmp_path / "a.npz", x=series[:1])
    assert run(["predict", str(tmp_path / "run"), str(tmp_path / "a.npz")]) == 0
    expected = dict(zip(targets, model.predict(series[:1])[0], strict=True))
    assert json.loads(capsys.readouterr().out)["value"] == pytest.approx(expected)


def test_the_estimator_is_a_regressor(rated, settings):
    estimator = seqlabel.Estimator(**settings).fit(*rated)
    assert is_regressor(estimator) and not hasattr(estimator, "predict_proba")
    assert estimator.score(*rated) == pytest.approx(metrics.r2_score(rated[1], estimator.predict(rated[0])))


def test_cells_are_compared_on_the_adding_problem_by_length():
    found = seqlabel.compare(
        "task:adding,length=8,rows=2000", cells=["gru"], seeds=1, grid={"learning_rate": [1e-6, 0.02]},
        metric="mse", epochs=6, verbose=False,
    )  # fmt: skip
    cell = found.cells["gru"]
    assert cell["point"] == {"learning_rate": 0.02} and max(cell["by_length"]["validation"]["mse"]) < 0.02
    assert "MSE (test)" in str(found) and "MSE against length" in found.report()


@pytest.mark.parametrize(
    ("labels", "are_classes"),
    [
        (np.linspace(0, 1, 101).round(2), False),
        (np.arange(60) ** 2, False),
        (np.repeat(np.arange(1, 11) / 2, 3), True),  # half stars
        (np.arange(77), True),  # one example of each class
        (np.repeat(np.arange(40) * 100, 2), True),  # codes
    ],
)
def test_plain_measurements_are_no_classes(labels, are_classes, tiny):
    if are_classes:
        refuse_measurements(Corpus.of(["a"] * len(labels), labels))
    else:
        with pytest.raises(InputError, match="--objective regression"):
            seqlabel.fit(["a"] * len(labels), labels, **tiny)


@pytest.mark.parametrize(
    ("labels", "message"),
    [
        ([1, "high"], "item 1: --objective regression needs a number"),
        ([1, np.nan], "item 1 has no label"),
        ([1, "NA"], "item 1 has no label"),
        ([1, np.inf], "item 1 has the label 'inf'"),
        ([[1, 2], [3]], "item 1 has 1 numbers, not 2"),
        ([2, 2], "nothing to learn"),
    ],
)
def test_labels_that_are_no_numbers_are_refused_by_place(labels, message):
    with pytest.raises(InputError, match=message):
        seqlabel.fit(["a", "b"], labels, objective="regression")


def test_splits_and_limits_span_the_targets_range():
    corpus = Corpus.of(map(str, range(200)), range(200), READING)
    assert np.bincount(corpus.strata()).tolist() == [20] * 10
    assert corpus.spread(10).labels == list(range(0, 200, 20))
