"""The whole network: embedding, encoder, pooling and a dense head."""

import itertools

import jax
import jax.numpy as jnp
from flax import nnx
from jaxtyping import Array, Float, PyTree

from seqlabel.cells.base import Cell, glorot
from seqlabel.config.model import ModelSettings
from seqlabel.nn.arrays import Lookup, Mask, Sequence, Tokens, materialize
from seqlabel.nn.dropout import drop_inputs, dropout
from seqlabel.nn.encoder import Encoder
from seqlabel.nn.pooling import Convolution, Pooled, Pooling

Logits = Float[Array, "batch outputs"]


class Embedding(nnx.Module):
    """A vector for each word: its own row, plus the rows of its character n-grams if it has any."""

    def __init__(self, vocabulary: int, width: int, rngs: nnx.Rngs) -> None:
        self.table = nnx.Param(
            jax.random.uniform(rngs.params(), (vocabulary, width), minval=-0.05, maxval=0.05)
        )

    def __call__(self, tokens: Tokens) -> Lookup:
        def add_ngram(vectors: Array, ngram: PyTree) -> tuple[Array, None]:
            rows, shares = ngram
            return vectors + shares[:, None] * self.table[rows], None

        vectors = self.table[tokens.words[:, 0]]
        if tokens.words.shape[1] > 1:
            used = tokens.words[:, 1:] > 0
            # Dividing by the root keeps the n-grams' sum about as long as one row, however many they are.
            shares = used / jnp.sqrt(jnp.maximum(used.sum(axis=1, keepdims=True), 1))
            # One n-gram of each word at a time: all at once would not stay in the cache.
            vectors, _ = jax.lax.scan(add_ngram, vectors, (tokens.words[:, 1:].T, shares.T))
        return Lookup(vectors, tokens.ids)


class Head(nnx.Module):
    """Dense ReLU layers, then one logit for two classes and otherwise one for each class."""

    def __init__(self, inputs: int, outputs: int, settings: ModelSettings, rngs: nnx.Rngs) -> None:
        self.rate = settings.dropout
        widths = itertools.pairwise([inputs, *settings.head, outputs])
        self.layers = nnx.List(nnx.Linear(a, b, kernel_init=glorot, rngs=rngs) for a, b in widths)

    def __call__(self, x: Pooled, rngs: nnx.Rngs | None = None) -> Logits:
        for layer in self.layers[:-1]:
            x = jax.nn.relu(layer(dropout(x, self.rate, rngs)))
        return self.layers[-1](dropout(x, self.rate, rngs))


class Network(nnx.Module):
    """Tokens to logits. Dropout is on when `rngs` is given."""

    def __init__(
        self, cell: type[Cell], vocabulary: int, outputs: int, settings: ModelSettings, rngs: nnx.Rngs
    ) -> None:
        self.settings = settings
        self.embedding = Embedding(vocabulary, settings.embedding, rngs)
        self.encoder = Encoder(cell, settings.embedding, settings, rngs)
        if settings.convolution:
            self.convolution = Convolution(
                self.encoder.width, settings.convolution, settings.convolution_width, rngs
            )
        self.pooling = Pooling(settings.pooling, settings.convolution or self.encoder.width, rngs)
        self.head = Head(self.pooling.width, outputs, settings, rngs)

    def __call__(self, tokens: Tokens, rngs: nnx.Rngs | None = None) -> Logits:
        return self.head(self.pool(self.embed(tokens, rngs), tokens.mask, rngs), rngs)

    def embed(self, tokens: Tokens, rngs: nnx.Rngs | None = None) -> Sequence:
        return drop_inputs(self.embedding(tokens), self.settings, rngs)

    def faded(self, tokens: Tokens, strength: Float[Array, "time batch"]) -> Logits:
        """The logits when each token's vector is scaled by its `strength`."""
        return self.head(self.pool(materialize(self.embedding(tokens)) * strength[..., None], tokens.mask))

    def pool(self, x: Sequence, mask: Mask, rngs: nnx.Rngs | None = None) -> Pooled:
        """One vector for each embedded text."""
        outputs, last, _ = self.encoder(x, mask, rngs=rngs)
        if self.settings.pooling == "last":
            return last
        if self.settings.convolution:
            outputs, mask = self.convolution(outputs, mask)
        return self.pooling(outputs, mask)
