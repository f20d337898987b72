"""`train` and `resume`."""

import logging
from pathlib import Path
from typing import Any

from seqlabel import api
from seqlabel.analysis import terminal
from seqlabel.cli.output import new_folder, print_json, show
from seqlabel.errors import InputError
from seqlabel.inference.classifier import Classifier

log = logging.getLogger(__name__)


def train(source: str, out: str | None = None, as_json: bool = False, **flags: Any) -> None:
    if out is None:
        if flags.get("coordinator") or flags.get("slurm"):
            raise InputError("Several processes must write to one folder. Name it with --out.")
        out = new_folder(Path(source).stem)
    _summarize(api.train(source, out, **flags), out, as_json)


def resume(run: str, as_json: bool = False, **flags: Any) -> None:
    _summarize(api.resume(run, **flags), run, as_json)


def _summarize(model: Classifier, run: str, as_json: bool) -> None:
    import jax

    if jax.process_index():  # one process speaks for all
        return
    summary = model.summary
    epochs = ", ".join(map(str, summary["best_epochs"]))
    log.info(f"Saved the best epoch ({epochs}) in {run}, after {summary['seconds']:.0f} s.")
    if as_json:
        print_json(summary)
        return
    assert model.results
    show(terminal.summary({part: found["scores"] for part, found in model.results["parts"].items()}))
    for name, by_part in summary["members"].items():
        scores = (f"{part} {s['accuracy']:.1%} (macro F1 {s['macro_f1']:.3f})" for part, s in by_part.items())
        print(f"{name.capitalize():<8}", ", ".join(scores))
