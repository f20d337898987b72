"""The least that a new process does to predict a line of standard input with a saved Keras model."""

import json
import sys
from pathlib import Path

import keras
import numpy as np

from benchmarks.systems.peer import encode

if __name__ == "__main__":
    folder = Path(sys.argv[1])
    model = keras.saving.load_model(folder / "model.keras", compile=False)
    tokenizer = json.loads((folder / "tokenizer.json").read_text())
    index = {word: i for i, word in enumerate(tokenizer["words"], 1)}
    ids = encode(input(), index, tokenizer["length"]) or [0]
    padding = [0] * ((model.input_shape[1] or len(ids)) - len(ids))  # a tutorial's model has a fixed length
    print(model.predict_on_batch(np.array([padding + ids], np.int32)).item())
