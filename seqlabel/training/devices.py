"""Data parallelism: every device holds the weights and a slice of each batch, and XLA sums the gradients."""

import logging

import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec, SingleDeviceSharding
from jaxtyping import PyTree

from seqlabel.config.training import ClusterSettings
from seqlabel.errors import InputError
from seqlabel.nn.arrays import Tokens
from seqlabel.training.loss import Batch

log = logging.getLogger(__name__)


class Devices:
    def __init__(self, settings: ClusterSettings) -> None:
        if (settings.coordinator or settings.slurm) and not jax.distributed.is_initialized():
            detection = "slurm" if settings.slurm else "deactivate"
            jax.distributed.initialize(
                settings.coordinator,
                settings.processes,
                settings.process_id,
                cluster_detection_method=detection,
            )
        if (settings.devices or 0) > jax.device_count():
            raise InputError(f"--devices {settings.devices} is more than the {jax.device_count()} JAX sees.")
        self.all = jax.devices()[: settings.devices]
        self.is_writer = jax.process_index() == 0
        mesh = Mesh(np.array(self.all), ("batch",))

        def sharding(*axes: str | None) -> jax.sharding.Sharding:
            return (
                NamedSharding(mesh, PartitionSpec(*axes))
                if len(self.all) > 1
                else SingleDeviceSharding(*self.all)
            )

        self.whole, by_text = sharding(), sharding("batch")
        self.batch = Batch(Tokens(self.whole, sharding(None, "batch"), by_text), by_text, by_text, self.whole)

    def __str__(self) -> str:
        hosts = f" in {jax.process_count()} processes" if jax.process_count() > 1 else ""
        return f"{len(self.all)} × {self.all[0].device_kind}{hosts}"

    def describe(self) -> dict[str, str]:
        """For the record. Unless JAX is told otherwise, float32 products use an accelerator's fast units."""
        fastest = {"gpu": "tensorfloat32", "tpu": "bfloat16"}.get(self.all[0].platform, "float32")
        return {"devices": str(self), "float32_products": jax.config.jax_default_matmul_precision or fastest}

    def replicate(self, tree: PyTree) -> PyTree:
        return jax.tree.map(lambda array: _place(array, self.whole), tree)

    def split(self, batch: Batch) -> Batch:
        return jax.tree.map(
            _place, batch, self.batch._replace(table_rows=None) if batch.table_rows is None else self.batch
        )

    def agree(self, values: list[float]) -> list[float]:
        """The greatest of each value over all processes, so that they all decide alike."""
        if jax.process_count() == 1:
            return values
        from jax.experimental.multihost_utils import process_allgather

        return process_allgather(np.array(values, np.float32)).max(axis=0).tolist()


def local(tree: PyTree) -> PyTree:
    """This process's first copy of replicated arrays."""
    return jax.tree.map(lambda array: array.addressable_data(0), tree)


def _place(array: np.ndarray, sharding: jax.sharding.Sharding) -> jax.Array:
    if sharding.is_fully_addressable:
        return jax.device_put(array, sharding)
    array = np.asarray(array)  # every process makes the same whole array, and gives its devices their parts
    return jax.make_array_from_callback(array.shape, sharding, array.__getitem__)
