"""`jax.jit` with the options that this package's programs want, set for them alone."""

from collections.abc import Callable
from typing import Any

import jax


def compiled(function: Callable[..., Any], **options: Any) -> Any:
    # XLA stops at 256-bit vectors unless told; a CPU without wider ones, or a GPU, ignores this.
    return jax.jit(function, compiler_options={"xla_cpu_prefer_vector_width": 512}, **options)


def random_key(seed: int) -> jax.Array:
    """A key of XLA's own generator, which compiles and draws much faster than JAX's default."""
    return jax.random.key(seed, impl="unsafe_rbg")
