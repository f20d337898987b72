"""Linear recurrent units."""

import jax.numpy as jnp
from flax import nnx
from jax import lax
from jax.nn import log_sigmoid, sigmoid
from jax.random import normal, uniform
from jax.scipy.special import logit
from jaxtyping import Array, Float, Inexact

from seqlabel.cells.base import Blocks, LinearCell, State


class LRU(LinearCell):
    """Orvieto et al., 2023. The state S, and λ, B and C, are complex.

    λ = exp(-exp(ν) + j exp(θ))
    S_i = λ S_{i-1} + γ X_i B
    O_i = Re(S_i C) + X_i D

    W holds Re B, Im B and D, each with a bias, and `C` holds Re C above -Im C. λ starts uniform on the
    unit disc, and γ at √(1 - |λ|²).
    """

    blocks = 3
    states = ("h", "s")

    def __init__(self, inputs: int, hidden: int, rngs: nnx.Rngs) -> None:
        super().__init__(inputs, hidden, rngs)
        variance = jnp.repeat(jnp.array([0.5, 0.5, 1.0]), hidden) / inputs
        self.W = nnx.Param(normal(rngs.params(), self.W.shape) * jnp.sqrt(variance))
        self.C = nnx.Param(normal(rngs.params(), (2 * hidden, hidden)) / hidden**0.5)
        squared_radius = uniform(rngs.params(), (hidden,), minval=1e-6, maxval=1 - 1e-6)
        self.nu = nnx.Param(jnp.log(-0.5 * jnp.log(squared_radius)))
        self.theta = nnx.Param(jnp.log(uniform(rngs.params(), (hidden,), minval=1e-4, maxval=2 * jnp.pi)))
        self.log_gamma = nnx.Param(0.5 * jnp.log1p(-squared_radius))

    def coefficients(self, xw: Blocks) -> tuple[Array, Array]:
        real, imaginary, _ = jnp.split(xw, 3, axis=-1)
        gamma = jnp.exp(self.log_gamma[...])
        decay = jnp.exp(lax.complex(-jnp.exp(self.nu[...]), jnp.exp(self.theta[...])))
        return decay, lax.complex(gamma * real, gamma * imaginary)

    def emit(self, h: Inexact[Array, "*rows hidden"], xw: Blocks) -> State:
        return self.dot(jnp.concatenate([h.real, h.imag], axis=-1), self.C) + xw[..., -self.hidden :], h

    def initial_state(self, batch: int) -> State:
        return jnp.zeros((batch, self.hidden)), jnp.zeros((batch, self.hidden), jnp.complex64)


class RGLRU(LinearCell):
    """The real-gated LRU of De et al., 2024, with the linear layer that comes before it in their block.

    r, i, x = X_i W + b
    a = σ(Λ)^(8 σ(r))
    O_i = a O_{i-1} + √(1 - a²) σ(i) x

    σ(Λ) starts on the ring of radii 0.9 to 0.999, as in RecurrentGemma's code.
    """

    blocks = 3

    def __init__(self, inputs: int, hidden: int, rngs: nnx.Rngs) -> None:
        super().__init__(inputs, hidden, rngs)
        self.W = nnx.Param(normal(rngs.params(), self.W.shape) / inputs**0.5)
        squared_radius = uniform(rngs.params(), (hidden,), minval=0.9**2, maxval=0.999**2)
        self.decay = nnx.Param(logit(jnp.sqrt(squared_radius)))

    def project(self, x: Float[Array, "*rows inputs"]) -> Blocks:
        r, i, x = jnp.split(super().project(x), 3, axis=-1)
        log_a = 8 * sigmoid(r) * log_sigmoid(self.decay[...])
        scale = jnp.sqrt(jnp.maximum(-jnp.expm1(2 * log_a), 1e-8))  # the root's derivative is infinite at 0
        return jnp.concatenate([jnp.exp(log_a), scale * sigmoid(i) * x], axis=-1)

    def coefficients(self, xw: Blocks) -> tuple[Array, Array]:
        a, b = jnp.split(xw, 2, axis=-1)
        return a, b
