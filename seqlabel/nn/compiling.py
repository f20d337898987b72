"""`jax.jit` with the options that this package's programs want, set for them alone."""

from collections.abc import Callable
from typing import Any

import jax

GENERATOR = "unsafe_rbg"

# For a program on several devices. Only a CPU's compiler reads these.
SPLIT = {
    # Each device has a core, and more threads would get in the others' way.
    "xla_cpu_multi_thread_eigen": False,
    "xla_disable_hlo_passes": "cpu-parallel-task-assigner",
    # A process that was suspended must not take its devices for stuck when it wakes.
    "xla_cpu_collective_call_warn_stuck_seconds": 10**8,
    "xla_cpu_collective_call_terminate_timeout_seconds": 10**8,
}


def compiled(function: Callable[..., Any], split: bool = False, **options: Any) -> Any:
    # XLA stops at 256-bit vectors unless told; a CPU without wider ones, or a GPU, ignores this.
    flags = {"xla_cpu_prefer_vector_width": 512} | (SPLIT if split else {})
    return jax.jit(function, compiler_options=flags, **options)


def quick_jit(function: Callable[..., Any]) -> Callable[..., Any]:
    """`jax.jit` for a program that is run on tiny arrays, so that compiling is all that takes time."""
    options = {"xla_backend_optimization_level": 0}
    if jax.__version_info__ < (0, 11):  # XLA's older code generator takes half as long; it is gone in 0.12
        options["xla_cpu_use_fusion_emitters"] = False
    program = jax.jit(function, compiler_options=options)
    return lambda *arguments: jax.device_get(program(*arguments))


def random_key(seed: int) -> jax.Array:
    """A key of XLA's own generator, which compiles and draws much faster than JAX's default."""
    return jax.random.key(seed, impl=GENERATOR)
