"""A network without recurrence, on the set of tokens or n-grams in a text."""

import jax
import jax.numpy as jnp
from flax import nnx
from jaxtyping import Array, Float

from seqlabel.cells.base import glorot
from seqlabel.nn.arrays import Lookup, Mask, Sequence, Tokens
from seqlabel.nn.model import Head, Inputs, Logits, Network, Perturbation
from seqlabel.nn.pooling import Pooled


class Features(nnx.Module):
    """The first dense layer's weights. Only the rows of the batch's own features are ever read."""

    def __init__(self, features: int, width: int, rngs: nnx.Rngs) -> None:
        self.weights = nnx.Param(glorot(rngs.params(), (features, width)))
        self.bias = nnx.Param(jnp.zeros(width))

    def __call__(self, tokens: Tokens) -> Lookup:
        return Lookup(self.weights[tokens.words[:, 0] - 1], tokens.ids)  # the padding has no row


class BagNetwork(Network):
    """relu(X W + b) and a head, where X is 1 for each feature that a text has."""

    embedding: Features  # type: ignore[assignment]

    def __init__(self, embedding: Features, head: Head) -> None:
        self.embedding, self.head = embedding, head

    def features(
        self, inputs: Inputs, mask: Mask, rngs: nnx.Rngs | None = None, perturbation: Perturbation = None
    ) -> Pooled:
        x = self.precompute(inputs)
        assert isinstance(x, Lookup)
        return self._dense(x, mask.astype(float))

    def precompute(self, inputs: Inputs) -> Sequence:
        return self.embedding(inputs) if isinstance(inputs, Tokens) else inputs

    def faded(self, tokens: Tokens, mask: Mask, strength: Float[Array, "time batch"]) -> Logits:
        return self.head(self._dense(self.embedding(tokens), mask * strength))

    def _dense(self, x: Lookup, strength: Float[Array, "time batch"]) -> Pooled:
        texts = jnp.arange(strength.shape[1])
        present = jnp.zeros((len(texts), len(x.table))).at[texts, x.ids].max(strength)
        return jax.nn.relu(present @ x.table + self.embedding.bias[...])
