"""Where the settings that nobody set come from."""

from typing import Any, NamedTuple


class Size(NamedTuple):
    """All that the defaults know about the training data."""

    rows: int
    text_bytes: float  # of a text in UTF-8, on average
    multi_label: bool


# A textbook model, trained as Keras would. These values never change, so recipes can build on them.
PLAIN: dict[str, Any] = {
    "cell": "lstm",
    "embedding": 128,
    "hidden": 128,
    "bidirectional": False,
    "pooling": "last",
    "dropout": 0.0,
    "word_dropout": 0.0,
    "vector_dropout": 0.0,
    "channel_dropout": 0.0,
    "char_ngrams": 0,
    "min_count": 1,
    "max_length": 400,
    "optimizer": "adam",
    "learning_rate": 1e-3,
    "schedule": "constant",
    "momentum": 0.9,
    "beta2": 0.999,
    "clip": 0.0,
    "sparse_updates": False,
    "average": 0.0,
    "adversarial": 0.0,
    "label_smoothing": 0.0,
    "epochs": 10,
    "batch_size": 32,
    "monitor": "accuracy",
    "patience": 0,
    "validation_fraction": 0.2,
    "calibrate": False,
}


def preset_values(name: str, size: Size | None) -> dict[str, Any]:
    """What the preset changes in the dataclasses' defaults."""
    if name == "plain":
        return PLAIN
    return {} if size is None else _for_size(size)


def _for_size(size: Size) -> dict[str, Any]:
    return {"validation_fraction": min(0.1, 20_000 / size.rows)}
