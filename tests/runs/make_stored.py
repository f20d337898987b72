"""Writes the two tiny runs that every later release must still read: python -m tests.runs.make_stored

Run it only for a new run format, and keep the folders of the earlier formats.
"""

import json
import shutil
import signal
import tempfile
from pathlib import Path

import pytest

import seqlabel
from seqlabel.errors import StoppedError
from seqlabel.runs.manifest import FORMAT
from tests.runs import helpers

STORED = Path(__file__).with_name("stored")
# Without dropout, whose random numbers may change with JAX's version.
SETTINGS = helpers.SETTINGS | {"dropout": 0.0, "word_dropout": 0.0, "vector_dropout": 0.0, "blend": True}


def make(folder):
    shutil.rmtree(folder, ignore_errors=True)
    texts, labels = helpers.rows()
    model = seqlabel.fit(texts, labels, verbose=False, **SETTINGS)
    model.save(folder / "finished")

    with tempfile.TemporaryDirectory() as scratch:
        with helpers.at_step(1, helpers.send(signal.SIGINT)), pytest.raises(StoppedError):
            seqlabel.fit(texts, labels, out=scratch, verbose=False, **SETTINGS)
        shutil.copytree(scratch, folder / "unfinished")
    for lock in folder.glob("*/.lock"):
        lock.unlink()

    members = {
        name: model.predict_proba(helpers.PROBES, name).tolist() for name in ("network", "linear", "blend")
    }
    expected = {"texts": texts, "labels": labels, "probes": helpers.PROBES, "probabilities": members}
    (folder / "expected.json").write_text(json.dumps(expected))


if __name__ == "__main__":
    make(STORED / f"format-{FORMAT}")
