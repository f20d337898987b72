"""The whole method in one file: labelled texts, an Elman network, early stopping, a test score.

    python experiments/minimal.py example:rotten-tomatoes
    python experiments/minimal.py tfds:imdb_reviews --length 200

seqlabel only reads the data here. The rest is plain JAX, Optax and Orbax.
"""

import argparse
import re
from collections import Counter
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import optax
import orbax.checkpoint.experimental.v1 as ocp
from jaxtyping import Array, Float, Int

from seqlabel.data.sources import read_parts

PADDING, UNKNOWN = 0, 1
VOCABULARY, WIDTH, BATCH, PATIENCE = 10_000, 64, 32, 2
OPTIMIZER = optax.chain(optax.clip_by_global_norm(1.0), optax.adam(2e-3))

Params = dict[str, Array]
Ids, Labels = Int[Array | np.ndarray, "batch time"], Int[Array | np.ndarray, " batch"]


def initialize(key: Array, classes: int) -> Params:
    keys, glorot = jax.random.split(key, 4), jax.nn.initializers.glorot_uniform()
    return {
        "embedding": 0.1 * jax.random.normal(keys[0], (VOCABULARY, WIDTH)),
        "W": glorot(keys[1], (WIDTH, WIDTH)),
        "W_recurrent": 0.5 * jax.random.orthogonal(keys[2], WIDTH),
        "b": jnp.zeros(WIDTH),
        "W_out": glorot(keys[3], (WIDTH, classes)),
        "b_out": jnp.zeros(classes),
    }


@jax.jit
def forward(params: Params, ids: Ids) -> Float[Array, "batch classes"]:
    def cell(previous: Array, x: Array) -> tuple[Array, Array]:
        """O_i = tanh(X_i W + O_{i-1} W′ + b), which is both the next state and the output."""
        output = jnp.tanh(x @ params["W"] + previous @ params["W_recurrent"] + params["b"])
        return output, output

    inputs = params["embedding"][ids.T]  # [time, batch, width]: scan runs along the first axis
    _, outputs = jax.lax.scan(cell, jnp.zeros((len(ids), WIDTH)), inputs)
    pooled = outputs.max(axis=0, where=(ids.T != PADDING)[..., None], initial=-1.0)
    return pooled @ params["W_out"] + params["b_out"]


@jax.jit
def step(params: Params, state: optax.OptState, ids: Ids, labels: Labels) -> tuple[Params, optax.OptState]:
    def loss(params: Params) -> Array:
        return optax.softmax_cross_entropy_with_integer_labels(forward(params, ids), labels).mean()

    updates, state = OPTIMIZER.update(jax.grad(loss)(params), state)
    return optax.apply_updates(params, updates), state


def accuracy(params: Params, ids: Ids, labels: Labels) -> float:
    logits = [forward(params, ids[start : start + BATCH]) for start in range(0, len(ids), BATCH)]
    return float(np.mean(np.concatenate(logits).argmax(axis=1) == labels))


def load(source: str, length: int, random: np.random.Generator) -> list[tuple[Ids, Labels]]:
    """The training, validation and test parts. A tenth validates, and a tenth tests if no part does."""
    parts = read_parts(source)
    corpora, rows = [parts[name] for name in ("train", "test") if name in parts], len(parts["train"])
    texts = [re.findall(r"\w+|\S", text.lower()) for corpus in corpora for text in corpus.texts]
    labels = np.concatenate([corpus.targets(parts["train"].classes) for corpus in corpora])
    validation, train = np.split(random.permutation(rows), [rows // 10])
    test = np.arange(rows, len(texts))
    if "test" not in parts:
        test, train = np.split(train, [rows // 10])

    commonest = Counter(word for row in train for word in texts[row]).most_common(VOCABULARY - 2)
    vocabulary = {word: number for number, (word, _) in enumerate(commonest, 2)}
    ids = np.full((len(texts), length), PADDING, np.int32)
    for row, words in enumerate(texts):
        ids[row, : len(words)] = [vocabulary.get(word, UNKNOWN) for word in words[:length]]
    return [(ids[part], labels[part]) for part in (train, validation, test)]


def main(source: str, out: Path, length: int, epochs: int) -> float:
    random, checkpoint = np.random.default_rng(0), out.absolute() / "best"
    (ids, labels), validation, test = load(source, length, random)
    params = initialize(jax.random.key(0), classes=labels.max() + 1)
    state, best, best_epoch = OPTIMIZER.init(params), -1.0, 0
    for epoch in range(1, epochs + 1):
        for batch in np.array_split(random.permutation(len(ids)), max(len(ids) // BATCH, 1)):
            params, state = step(params, state, ids[batch], labels[batch])
        score = accuracy(params, *validation)
        print(f"Epoch {epoch}: validation accuracy {score:.1%}")
        if score > best:
            best, best_epoch = score, epoch
            ocp.save(checkpoint, params, overwrite=True)
        elif epoch - best_epoch == PATIENCE:
            break
    score = accuracy(ocp.load(checkpoint, params), *test)
    print(f"Test accuracy {score:.1%}, with the weights of epoch {best_epoch} from {checkpoint}")
    return score


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="Train an Elman network on labelled texts.")
    parser.add_argument("source", nargs="?", default="example:rotten-tomatoes")
    parser.add_argument("--out", type=Path, default=Path("runs/minimal"), help="for the checkpoint")
    parser.add_argument("--length", type=int, default=50, help="tokens read of each text")
    parser.add_argument("--epochs", type=int, default=20)
    main(**vars(parser.parse_args()))
