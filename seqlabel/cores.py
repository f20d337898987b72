"""A JAX device for each CPU core.

A time step is too small a job for threads to share. Cores that each take their own texts hardly ever wait for
one another. Their devices belong to a client of this package's own, so other JAX code sees no change.
"""

import functools
from typing import Any

import jax
from jaxlib.xla_client import make_cpu_client

from seqlabel.limits import core_count


def devices_up_to(cores: int) -> list[jax.Device]:
    """Devices for that many cores; or JAX's own, where it has an accelerator or was told how many to make."""
    cores = min(cores, core_count())
    was_told = jax.device_count() > 1 or jax.config.values["jax_num_cpu_devices"] > 0
    return jax.devices() if cores == 1 or was_told or jax.default_backend() != "cpu" else _devices(cores)


@functools.cache
def _devices(count: int) -> list[jax.Device]:
    client: Any = make_cpu_client(num_devices=count)
    return client.devices()
