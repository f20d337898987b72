"""The whole network: embedding, recurrent layers, pooling and a dense head."""

import itertools

import jax
from flax import nnx
from jaxtyping import Array, Float

from seqlabel.cells.base import glorot
from seqlabel.nn.arrays import Mask, Sequence, Tokens, materialize
from seqlabel.nn.dropout import dropout
from seqlabel.nn.embedding import Embedding
from seqlabel.nn.pooling import Convolution, Pooled, Pooling
from seqlabel.nn.rnn import RNN

Inputs = Tokens | Sequence  # a sequence of vectors needs no embedding
Perturbation = Float[Array, "time batch inputs"] | None  # adversarial training adds it to the embedded inputs
Logits = Float[Array, "batch outputs"]


class Head(nnx.Module):
    """Dense ReLU layers, then a linear one, with dropout before each."""

    def __init__(self, widths: list[int], rate: float, rngs: nnx.Rngs) -> None:
        self.rate = rate
        pairs = itertools.pairwise(widths)
        self.layers = nnx.List(nnx.Linear(a, b, kernel_init=glorot, rngs=rngs) for a, b in pairs)

    def __call__(self, x: Pooled, rngs: nnx.Rngs | None = None) -> Logits:
        for layer in self.layers[:-1]:
            x = jax.nn.relu(layer(dropout(x, self.rate, rngs)))
        return self.layers[-1](dropout(x, self.rate, rngs))


class Network(nnx.Module):
    """Sequences to logits, in training and in prediction. Dropout is on when `rngs` is given."""

    def __init__(
        self,
        embedding: Embedding | None,
        encoder: RNN,
        convolution: Convolution | None,
        pooling: Pooling,
        head: Head,
    ) -> None:
        self.embedding, self.encoder, self.convolution = embedding, encoder, convolution
        self.pooling, self.head = pooling, head

    def __call__(
        self, inputs: Inputs, mask: Mask, rngs: nnx.Rngs | None = None, perturbation: Perturbation = None
    ) -> Logits:
        return self.head(self.features(inputs, mask, rngs, perturbation), rngs)

    def features(
        self, inputs: Inputs, mask: Mask, rngs: nnx.Rngs | None = None, perturbation: Perturbation = None
    ) -> Pooled:
        """One vector for each sequence."""
        x = self.embed(inputs, rngs)
        if perturbation is not None:
            x = materialize(x) + perturbation
        outputs, last, _ = self.encoder.encode(x, mask, rngs=rngs)  # runs `scan` for each layer and direction
        if self.pooling.kind == "last":
            return last
        if self.convolution is not None:
            outputs, mask = self.convolution(outputs, mask)
        return self.pooling(outputs, mask)

    def embed(self, inputs: Inputs, rngs: nnx.Rngs | None = None) -> Sequence:
        if not isinstance(inputs, Tokens):
            return inputs
        assert self.embedding is not None
        return self.embedding(inputs, rngs)
