import importlib.metadata
import os
import tempfile

import numpy as np
import pytest
from hypothesis import settings

# Tests talk to loopback only, and see the same device on every machine unless told otherwise.
os.environ.setdefault("JAX_PLATFORMS", "cpu")
os.environ["JAX_NUM_CPU_DEVICES"] = "1"
os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
if os.environ["JAX_PLATFORMS"] != "cpu":  # the tolerances are those of float32
    os.environ["JAX_DEFAULT_MATMUL_PRECISION"] = "highest"
os.environ["HF_HUB_OFFLINE"] = "1"

# Compiling is most of the suite's time. Its processes share one new cache and skip the slow optimizations.
if "SEQLABEL_TEST_CACHE" not in os.environ:
    _cache = tempfile.TemporaryDirectory(prefix="seqlabel-tests-")
    os.environ["SEQLABEL_TEST_CACHE"] = _cache.name
os.environ["XDG_CACHE_HOME"] = os.environ["JAX_COMPILATION_CACHE_DIR"] = os.environ["SEQLABEL_TEST_CACHE"]
os.environ["JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS"] = "0.1"
# A process that meets an entry which another is still writing compiles it again.
os.environ["PYTHONWARNINGS"] = "ignore:Error reading persistent compilation cache"
os.environ["JAX_DISABLE_MOST_OPTIMIZATIONS"] = "1"
if importlib.metadata.version("jaxlib").startswith("0.10."):  # later versions lack this flag
    os.environ.setdefault("XLA_FLAGS", "--xla_cpu_use_fusion_emitters=false")

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")

CUES = {"bad": ["awful", "dull", "poor"], "good": ["great", "fine", "superb"], "mixed": ["uneven", "so-so"]}
FILLER = ["the", "film", "was", "a", "plot", "and", "very", "story", "cast", "it"]


@pytest.fixture(scope="session")
def reviews():
    """Makes texts of filler words with one word that gives the label away: reviews(rows) -> texts, labels."""

    def make(rows=120, classes=("bad", "good"), seed=0):
        random = np.random.default_rng(seed)
        labels = [classes[row % len(classes)] for row in range(rows)]
        words = [
            [*random.choice(FILLER, random.integers(2, 8)), random.choice(CUES[name])] for name in labels
        ]
        return [" ".join(random.permutation(text)) for text in words], labels

    return make


@pytest.fixture(scope="session")
def tiny():
    """Settings of a model that compiles and learns `reviews` quickly. Tests that share it share programs."""
    size = {"embedding": 8, "hidden": 8, "batch_size": 16, "epochs": 4}
    return size | {"preset": "plain", "pooling": "max", "learning_rate": 0.05, "report": False}


@pytest.fixture(scope="session")
def four_devices():
    from jaxlib.xla_client import make_cpu_client

    return np.array(make_cpu_client(num_devices=4).devices())
