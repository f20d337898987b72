"""`evaluate`, `predict`, `explain` and `report`: the commands that use a trained run."""

import contextlib
import dataclasses
import io
import itertools
import os
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import IO, Any, TypeVar

from seqlabel.analysis.predictions import write_predictions
from seqlabel.cli.output import print_json, show
from seqlabel.config.fields import convert, fill
from seqlabel.config.output import OutputSettings
from seqlabel.config.reading import ReadingSettings
from seqlabel.data import sources
from seqlabel.data.corpus import Corpus
from seqlabel.errors import InputError
from seqlabel.prediction.classifier import Classifier
from seqlabel.runs.files import replacing, write_bytes
from seqlabel.runs.folder import REPORT, RunFolder

Read = TypeVar("Read")


def evaluate(run: str, source: str, cell: str | None = None, as_json: bool = False, **flags: Any) -> None:
    model = Classifier.load(run, cell)
    corpus = _read_like_training(model, flags, lambda reading: sources.read(source, reading, part="test"))
    scores = model.evaluate(corpus, group_column=flags.get("group_column", ()))
    if as_json:
        print_json(scores)
    else:
        from seqlabel.analysis import terminal

        show(terminal.summary({"scores": scores}))


def predict(
    run: str, source: str | None = None, cell: str | None = None, overwrite: bool = False, **flags: Any
) -> None:
    values = convert(flags, OutputSettings, ReadingSettings)
    output, model = fill(OutputSettings, values), Classifier.load(run, cell)
    flags = {name: value for name, value in values.items() if name not in vars(output)}

    def begin(reading: ReadingSettings) -> Iterator[Corpus]:
        chunks = sources.stream(source, reading)
        return itertools.chain(list(itertools.islice(chunks, 1)), chunks)  # a wrong column shows here

    target: contextlib.AbstractContextManager[IO[bytes]] = contextlib.nullcontext(sys.stdout.buffer)
    if isinstance(sys.stdout.buffer, io.RawIOBase):  # under `python -u`, a short write would go unnoticed
        target = os.fdopen(sys.stdout.fileno(), "wb", closefd=False)
    if output.out:
        if Path(output.out).exists() and not Path(output.out).is_file():
            raise InputError(f"--out takes a file, and {output.out} is a folder, a pipe or a device.")
        if Path(output.out).exists() and not overwrite:
            raise InputError(f"{output.out} exists. Choose another --out, or add --overwrite.")
        target = replacing(Path(output.out))
    is_csv = str(output.out).lower().endswith(".csv")
    # A stream can be read only once, so there is no second try for it.
    rereadable = source is not None and source != "-" and not Path(source).is_fifo()
    chunks = _read_like_training(model, flags, begin) if rereadable else begin(ReadingSettings(**flags))
    with target as stream:
        write_predictions(
            stream,
            ((model.predict_proba(chunk), chunk.columns) for chunk in chunks),
            model.record.classes,
            format=output.output_format or ("csv" if is_csv else None),
            thresholds=model.thresholds(),
            top_k=output.top_k,
            submission=output.submission,
        )


def explain(
    run: str, texts: list[str], label: str | None = None, cell: str | None = None, as_json: bool = False
) -> None:
    from seqlabel.analysis import terminal

    model = Classifier.load(run, cell)
    explanations, names, found = model.explain(texts, label), model.record.classes, []
    for tokens, probabilities in zip(explanations, model.predict_proba(texts), strict=True):
        number = probabilities.argmax() if label is None else model.class_number(label)
        found.append({"tokens": tokens, "label": names[number], "probability": float(probabilities[number])})
    if as_json:
        print_json({"explanations": found})
    else:
        show(*(terminal.explanation(**one) for one in found))


def report(run: str) -> None:
    from seqlabel.analysis.report import render

    folder = RunFolder(run)
    folder.read_record()
    results = folder.read_results()
    if results is None:
        raise InputError(f"{run} has not finished. Go on with `seqlabel resume`.")
    write_bytes(folder.path / REPORT, render(results).encode())
    print(folder.path / REPORT)


def _read_like_training(
    model: Classifier, flags: dict[str, Any], read: Callable[[ReadingSettings], Read]
) -> Read:
    """Labels keep the meaning that they had in training, and so do the columns if the source has them.

    A file's form (its encoding, say) and the row filters belong to that file, and are not carried over.
    """
    flags, trained = convert(flags, ReadingSettings), dataclasses.asdict(model.settings.reading)
    meaning = ["label_separator", "label_map", "threshold", "similar_labels"]
    meaning = [] if flags.keys() & {"label_map", "threshold"} else meaning
    columns = ["text_column", "label_column", "id_column", "group_column"]
    attempts = dict.fromkeys(
        ReadingSettings(**{name: trained[name] for name in meaning + columns[:count]} | flags)
        for count in (4, 3, 2, 1, 0)
    )
    errors = []
    for reading in attempts:
        try:
            return read(reading)
        except InputError as error:
            errors.append(error)
    raise errors[0]
