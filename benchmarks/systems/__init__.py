"""The systems under test: one module each, imported only by the worker process that runs it.

A module defines `System(shape, device, words=())`. `shape` is a `benchmarks.shapes.Shape`, `device` is "cpu"
or "gpu", and `words[i]` has id i + 1 (given only where raw text is read). Id 0 is padding, and labels are 0
or 1. Each method returns only when its work is done, and returns plain Python or NumPy values:

    train(batches) -> float
        One optimizer step per (ids [batch, length], lengths [batch], labels [batch]), all int32 and padded at
        the end. Returns a recent loss, which must be finite. Used by `step`.
    epoch(ids, offsets, labels) -> float
        One pass over the texts ids[offsets[i]:offsets[i + 1]], batching included. Used by `epoch`.
    classify(texts) -> array
        Probabilities for raw texts, a row per text in order. Used by `predicting`.
    save(folder) -> list[str]
        Saves the model in a new folder, and returns a command that loads it and predicts the line on standard
        input. Used by `predicting`.
    device_memory() -> int
        Peak bytes on the accelerator. Called only on "gpu".

The first call of a method is the warm-up, and later calls get the same arguments. Nothing computed from the
arguments may be kept between calls, except compiled code and the trained weights.

The peers derive `epoch` and `classify` from `train` and `predict`: see `peer.py`.
"""

import os
import sys

# Keras also imports the back end that it isn't using, if installed. Spare it that time and memory.
if unused := {"jax": "tensorflow", "tensorflow": "jax"}.get(os.environ.get("KERAS_BACKEND", "")):
    sys.modules[unused] = None  # type: ignore[assignment]
