"""The seven tutorial models as written: Keras on TensorFlow, rows padded in front, no mask, `model.fit`."""

import time
from pathlib import Path
from typing import Any

import keras
import numpy as np
from keras import layers
from keras.callbacks import EarlyStopping
from sklearn.metrics import roc_auc_score
from tensorflow.keras.preprocessing.text import Tokenizer

from benchmarks.shapes import Shape
from benchmarks.systems.keras_network import LAYERS, optimizer, save
from benchmarks.systems.keras_tf import device_memory, require
from benchmarks.systems.peer import MARKS

Part = tuple[np.ndarray, np.ndarray]  # inputs, labels

ON_ACCURACY = {"monitor": "val_accuracy", "min_delta": 1e-3, "patience": 5}
# The most epochs, and the rule for stopping sooner.
SCHEDULES: dict[str, tuple[int, dict[str, Any] | None]] = {
    "imdb_lstm": (30, ON_ACCURACY),
    "imdb_gru": (30, ON_ACCURACY),
    "imdb_deep_lstm": (30, ON_ACCURACY),
    "polarity_ngram_mlp": (10, None),
    "toxicity_bilstm": (100, {"monitor": "val_loss", "patience": 3}),
    "food_elman": (10, None),
    "amazon_gru": (1, None),
}


def build(shape: Shape, vocabulary: int, vectors: np.ndarray | None = None) -> keras.Model:
    if shape.name == "polarity_ngram_mlp":
        x = inputs = keras.Input((vocabulary - 1,))
        for _ in range(2):
            x = layers.Dropout(0.1)(layers.Dense(100, "relu")(x))
    elif shape.name == "toxicity_bilstm":
        if vectors is None:
            raise ValueError("toxicity_bilstm needs `vectors` in the .npz.")
        inputs = keras.Input((shape.length,), dtype="int32")
        x = layers.Embedding(*vectors.shape, weights=vectors, trainable=False)(inputs)
        x = layers.Bidirectional(layers.LSTM(64, return_sequences=True))(layers.SpatialDropout1D(0.2)(x))
        x = layers.Conv1D(64, 2, kernel_initializer="he_uniform")(x)
        x = layers.concatenate([layers.GlobalAveragePooling1D()(x), layers.GlobalMaxPooling1D()(x)])
    else:
        inputs = keras.Input((shape.length,), dtype="int32")
        x = layers.Dropout(shape.embedding_dropout)(layers.Embedding(vocabulary, shape.embedding)(inputs))
        for depth in range(1, shape.layers + 1):
            x = LAYERS[shape.cell](shape.hidden, return_sequences=depth < shape.layers)(x)
        x = layers.Dropout(shape.dropout)(x)
        for size in shape.head:
            x = layers.Dense(size, "relu")(x)
    model = keras.Model(inputs, layers.Dense(1, "sigmoid")(x))
    model.compile(optimizer(shape), "binary_crossentropy", metrics=["accuracy"])
    return model


def scores(model: keras.Model, probabilities: np.ndarray, labels: np.ndarray) -> dict[str, Any]:
    return {
        "accuracy": float(np.mean((probabilities > 0.5) == labels)),
        "auc": float(roc_auc_score(labels, probabilities)),
        "parameters": sum(int(np.prod(weight.shape)) for weight in model.trainable_weights),
    }


class System:
    device_memory = staticmethod(device_memory)

    def __init__(self, shape: Shape, device: str, seed: int = 0) -> None:
        require(device)
        keras.utils.set_random_seed(seed)
        self.shape = shape
        self.model: Any = None

    def inputs(self, ids: np.ndarray, offsets: np.ndarray, vocabulary: int) -> np.ndarray:
        texts = np.split(ids, offsets[1:-1])
        if self.shape.name != "polarity_ngram_mlp":
            return keras.utils.pad_sequences(texts, self.shape.length)
        present = np.zeros((len(texts), vocabulary), np.float32)
        for row, text in zip(present, texts, strict=True):
            row[text] = 1
        return present[:, 1:]

    def fit(self, train: Part, validation: Part | None, epochs: int, stop: dict | None) -> dict[str, list]:
        """Ends with the weights of the best validation epoch, whether or not a rule stops it."""
        callbacks = [EarlyStopping(**stop)] if stop else []
        if validation:
            monitor = (stop or ON_ACCURACY)["monitor"]
            callbacks.append(EarlyStopping(monitor, patience=epochs, restore_best_weights=True))
        return self.model.fit(
            *train, self.shape.batch, epochs, verbose=0, callbacks=callbacks, validation_data=validation
        ).history

    def predict(self, inputs: np.ndarray) -> np.ndarray:
        return self.model.predict(inputs, self.shape.batch, verbose=0)[:, 0]

    def epoch(self, ids: np.ndarray, offsets: np.ndarray, labels: np.ndarray) -> float:
        if self.model is None:
            self.model = build(self.shape, self.shape.vocabulary)
        return self.fit((self.inputs(ids, offsets, self.shape.vocabulary), labels), None, 1, None)["loss"][0]

    def from_splits(self, paths: list[Path], epochs: int | None, patience: int | None) -> dict[str, Any]:
        """Trains a model on each file, and scores the mean of their probabilities for the test part."""
        most, stop = SCHEDULES[self.shape.name]
        stop = (stop or ON_ACCURACY) | {"patience": patience} if patience else stop
        histories, probabilities = [], []
        for path in paths:
            arrays = dict(np.load(path))
            size = int(arrays["vocabulary"])
            train, validation, test = (
                (
                    self.inputs(arrays[f"{part}_ids"], arrays[f"{part}_offsets"], size),
                    arrays[f"{part}_labels"],
                )
                for part in ("train", "validation", "test")
            )
            self.model = build(self.shape, size, arrays.get("vectors"))
            histories.append(self.fit(train, validation, epochs or most, stop))
            probabilities.append(self.predict(test[0]))
        return scores(self.model, np.mean(probabilities, 0), test[1]) | {
            "epochs": sum(len(history["loss"]) for history in histories),
            "validation_accuracy": [history["val_accuracy"] for history in histories],
        }

    def from_files(self, folder: Path, epochs: int, out: Path) -> dict[str, Any]:
        """Both parts of IMDb pooled, without duplicates; a fifth tests, and a fifth of the rest validates."""
        paths = sorted(path for label in ("neg", "pos") for path in folder.glob(f"*/{label}/*.txt"))
        reviews = list({path.read_text("utf-8"): path.parent.name == "pos" for path in paths}.items())
        np.random.shuffle(reviews)
        texts, labels = [text for text, _ in reviews], np.array([label for _, label in reviews], np.int32)
        test = len(texts) - len(texts) // 5
        validation = test - test // 5

        tokenizer = Tokenizer(self.shape.vocabulary, filters=MARKS + "\t\n")
        tokenizer.fit_on_texts(texts[:test])
        x = keras.utils.pad_sequences(tokenizer.texts_to_sequences(texts), self.shape.length)
        self.model = build(self.shape, self.shape.vocabulary)
        parts = (x[:validation], labels[:validation]), (x[validation:test], labels[validation:test])
        started = time.perf_counter()
        self.fit(*parts, epochs, None)
        epoch_seconds = (time.perf_counter() - started) / epochs
        save(self.model, list(tokenizer.word_index)[: self.shape.vocabulary - 1], self.shape.length, out)
        return scores(self.model, self.predict(x[test:]), labels[test:]) | {"epoch_seconds": epoch_seconds}
