"""The yardstick: each "step" is a few large float32 products in XLA, timed in turn with the systems."""

import jax
import jax.numpy as jnp

from benchmarks.shapes import Shape
from benchmarks.systems.peer import Batch

PRODUCTS = 2


class System:
    def __init__(self, shape: Shape, device: str) -> None:
        self.device = jax.devices(device)[0]
        self.size = 8192 if device == "gpu" else 1536
        self.matrix = jax.random.normal(jax.random.key(0), (self.size, self.size))

    def operations(self) -> int:
        return PRODUCTS * 2 * self.size**3

    def train(self, batches: list[Batch]) -> float:
        for _ in range(PRODUCTS * len(batches)):
            jnp.matmul(self.matrix, self.matrix).block_until_ready()
        return 0.0

    def device_memory(self) -> int:
        return self.device.memory_stats()["peak_bytes_in_use"]
