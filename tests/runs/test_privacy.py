"""A folder that people share holds no text, no token of a single text and no absolute path."""

import json
import re
import shutil
import signal

import numpy as np
import pytest

import seqlabel
from seqlabel import InputError
from seqlabel.errors import StoppedError
from seqlabel.runs.paths import short_names
from tests.runs import helpers

ONCE, REPEATED, COPIED, RARE_CHARACTER = "zanzibarine", "5550142987", "quixotically", "龘"
FOLDER = "client-acme"
CELL = "from seqlabel.cells.elman import Elman\n\nclass Mine(Elman):\n    pass\n"


@pytest.fixture
def home(tmp_path):
    """A folder with data, vectors, stop words and a cell. The planted rows are wrongly labelled."""
    home = tmp_path / FOLDER
    home.mkdir()
    planted = [
        f"great {ONCE} {RARE_CHARACTER}",
        f"superb {REPEATED} {REPEATED} {REPEATED}",
        *[f"fine {COPIED}"] * 2,
    ]
    with helpers.write_csv(home / "data.csv").open("a", encoding="utf-8") as file:
        file.writelines(f"{text},bad\n" for text in planted)
    (home / "vectors.txt").write_text("".join(f"{word} 1 2 3 4\n" for word in ("great", "dull", ONCE)))
    (home / "stop.txt").write_text("unheard\n")
    (home / "my.py").write_text(CELL)
    return home


def assert_clean(folder, home):
    texts = [line.rpartition(",")[0] for line in (home / "data.csv").read_text("utf-8").splitlines()[1:]]
    secrets = [ONCE[:6], REPEATED, COPIED[:6], RARE_CHARACTER, FOLDER, str(home.parent), *texts]
    files = {name: content for name, content in helpers.contents(folder).items() if content}
    assert files
    for name, content in files.items():
        assert not [secret for secret in secrets if secret.encode() in content], name
        assert not re.search(rb'"/\w+/', content), name


def stopped(run, source, **settings):
    with helpers.at_step(helpers.STEPS + 2, helpers.send(signal.SIGTERM)), pytest.raises(StoppedError):
        helpers.train(run, source, **settings)


def test_a_run_is_clean_while_it_trains_when_it_ends_and_when_it_is_saved_again(home, tmp_path):
    run, cell = tmp_path / "run", f"{home}/my.py:Mine"
    files = {"cell": cell, "vectors": home / "vectors.txt", "stop_words": home / "stop.txt"}
    stopped(
        run, home / "data.csv", test=home / "data.csv", blend=True, report=True, tensorboard=True, **files
    )
    assert list(run.rglob("commit_success.txt"))
    assert_clean(run, home)
    model = helpers.resume(run, cell=cell)
    assert model.results["parts"]["test"]["mistakes"]
    assert_clean(run, home)
    model.save(tmp_path / "again")
    assert_clean(tmp_path / "again", home)


@pytest.mark.parametrize(
    "settings",
    [
        {"folds": 2, "blend": True},
        {"tokens": "subwords", "char_ngrams": 0, "folds": 2},
        {"tokens": "characters", "char_ngrams": 0},
        {"network": "bag", "ngrams": 3},
    ],
    ids=["folds", "subwords", "characters", "bag"],
)
def test_each_kind_of_model_is_clean_and_predicts_the_same_once_loaded(settings, home, tmp_path):
    run, probes = tmp_path / "run", [f"great {ONCE} {RARE_CHARACTER}", REPEATED, COPIED, "unheard"]
    shared = {"preset": "plain", "hidden": 4} if "network" in settings else helpers.SETTINGS
    model = seqlabel.train(home / "data.csv", run, verbose=False, **shared | settings | {"epochs": 1})
    assert_clean(run, home)
    np.testing.assert_array_equal(seqlabel.load(run).predict_proba(probes), model.predict_proba(probes))


def test_a_comparison_is_clean_and_resumes(home, tmp_path):
    cell = f"{home}/my.py:Mine"
    settings = {"preset": "plain", "hidden": 4, "epochs": 1, "seeds": 1}
    settings |= {"stop_words": home / "stop.txt", "grid": {"vectors": [home / "vectors.txt"]}}
    for _ in range(2):
        found = seqlabel.compare(home / "data.csv", tmp_path / "out", cells=[cell], verbose=False, **settings)
        assert list(found.cells) == [cell]
        assert_clean(tmp_path / "out", home)
    assert list(json.loads((tmp_path / "out/results.json").read_bytes())["cells"]) == ["my.py:Mine"]


def test_files_of_one_name_stay_apart():
    names = ["/a/my.py:Mine", "my.py:Mine", "../b/my.py:Mine", "~/v.txt", "owner/model", "gru"]
    expected = ["my.py:Mine (2)", "my.py:Mine", "my.py:Mine (3)", "v.txt", "owner/model", "gru"]
    assert list(short_names(names).values()) == expected


def test_another_user_resumes_with_the_data_beside_the_run(tmp_path, monkeypatch):
    run = helpers.copy(helpers.unfinished(), tmp_path / "runs")
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "another cache"))
    with pytest.raises(InputError, match=r"not at hand: 'data.csv'. Name it with --data"):
        helpers.resume(run)
    shutil.copy(helpers.data(), tmp_path)
    helpers.resume(run)
    np.testing.assert_equal(helpers.weights(run), helpers.weights(helpers.finished()))
