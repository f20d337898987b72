"""Data parallelism: every device holds the weights and a slice of each batch, and XLA sums the gradients."""

import zlib
from typing import Any

import jax
import msgspec
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec, make_single_device_sharding
from jaxtyping import PyTree

from seqlabel.config.training import ClusterSettings
from seqlabel.errors import InputError
from seqlabel.nn.arrays import Tokens
from seqlabel.nn.cores import core_count, devices_up_to
from seqlabel.training.cluster import join
from seqlabel.training.loss import Batch


class Devices:
    def __init__(self, settings: ClusterSettings) -> None:
        join(settings)
        # Splitting a batch is measured faster on two cores, so there it is the default.
        available = devices_up_to(settings.devices or (2 if core_count() == 2 else 1))
        if (settings.devices or 0) > len(available):
            raise InputError(f"--devices {settings.devices} is more than the {len(available)} JAX sees.")
        self.all = available[: settings.devices]
        self.is_writer, self.is_cluster = jax.process_index() == 0, jax.process_count() > 1
        self.mesh = Mesh(np.array(self.all), ("batch",))

        def sharding(*axes: str | None) -> Any:
            if len(self.all) == 1:
                return make_single_device_sharding(self.all[0])
            return NamedSharding(self.mesh, PartitionSpec(*axes))

        self.whole, by_text = sharding(), sharding(None, "batch")  # batches come in stacks
        self.batch = Batch(
            Tokens(self.whole, sharding(None, None, "batch"), by_text), by_text, by_text, self.whole
        )

    def __str__(self) -> str:
        hosts = f" in {jax.process_count()} processes" if self.is_cluster else ""
        return f"{len(self.all)} × {self.all[0].device_kind}{hosts}"

    def describe(self) -> dict[str, str]:
        """For the record. Unless JAX is told otherwise, float32 products use an accelerator's fast units."""
        fastest = {"gpu": "tensorfloat32", "tpu": "bfloat16"}.get(self.all[0].platform, "float32")
        chosen = jax.default_matmul_precision.value
        return {"devices": str(self), "float32_products": chosen or fastest}

    def replicate(self, tree: PyTree) -> PyTree:
        return jax.tree.map(lambda array: _place(array, self.whole), tree)

    def split(self, batch: Batch) -> Batch:
        return jax.tree.map(
            _place, batch, self.batch._replace(table_rows=None) if batch.table_rows is None else self.batch
        )

    def agree(self, values: list[float]) -> list[float]:
        """The greatest of each value over all processes, so that they all decide alike."""
        if not self.is_cluster:
            return values
        from jax.experimental.multihost_utils import process_allgather

        return process_allgather(np.array(values, np.float32)).max(axis=0).tolist()

    def of_first(self, tree: PyTree) -> PyTree:
        """The first process's arrays. Another processor may have worked them out a little differently."""
        if not self.is_cluster:
            return tree
        from jax.experimental.multihost_utils import broadcast_one_to_all

        return broadcast_one_to_all(tree)

    def check_same(self, name: str, value: Any) -> None:
        """Refuse to go on unless every process has this value."""
        digest = zlib.crc32(msgspec.json.encode(value, order="sorted")) % 2**24  # exact as a float32
        if self.agree([digest, -digest]) != [digest, -digest]:
            raise InputError(f"The processes differ in their {name}. Give them all the same.")


def local(tree: PyTree) -> PyTree:
    """This process's first copy of replicated arrays, on JAX's own first device."""
    return jax.device_put(jax.tree.map(lambda array: array.addressable_data(0), tree), jax.local_devices()[0])


def _place(array: np.ndarray, sharding: jax.sharding.Sharding) -> jax.Array:
    if sharding.is_fully_addressable:
        return jax.device_put(array, sharding)
    array = np.asarray(array)  # every process makes the same whole array, and gives its devices their parts
    return jax.make_array_from_callback(array.shape, sharding, array.__getitem__)
