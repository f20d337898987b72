"""Our side of `benchmarks.matrix_cells`."""

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx

import seqlabel
from benchmarks.shapes import Shape
from seqlabel.nn.compiling import Compiled


class System:
    def __init__(self, shape: Shape, device: str) -> None:
        cell = shape.cell if shape.cell == "mamba" else f"{shape.cell},heads={shape.hidden // 64}"
        self.layers = {
            scan: seqlabel.RNN(cell, shape.embedding, shape.hidden, scan=scan, rngs=nnx.Rngs(0))
            for scan in ("parallel", "plain")
        }
        self.x, self.pull = jax.random.normal(jax.random.key(0), (2, shape.batch, shape.length, shape.hidden))
        self.gradients = Compiled(jax.grad(lambda rnn, x, pull: (rnn(x)[0] * pull).sum(), argnums=(0, 1)))

    def arrays(self) -> dict[str, np.ndarray]:
        weights = nnx.to_pure_dict(nnx.state(self.layers["plain"].layers[0].cells[0]))
        return jax.device_get(weights | {"x": self.x, "pull": self.pull})

    def step(self, scan: str) -> float:
        _, of_x = jax.block_until_ready(self.gradients(self.layers[scan], self.x, self.pull))
        return float(jnp.linalg.norm(of_x[0]))
