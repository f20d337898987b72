"""The real IMDb builder, pointed at a small archive on loopback."""

import importlib.util
import io
import socket
import tarfile
import threading
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import numpy as np
import pytest

from seqlabel.config.reading import ReadingSettings
from seqlabel.data.sources import read, read_parts, stream
from seqlabel.errors import InputError

REVIEWS = {
    "train/pos/0_9.txt": "A fine film, café and all",
    "train/pos/1_8.txt": "Loved it",
    "train/neg/0_1.txt": "Dull",
    "train/unsup/0_0.txt": "No label here",
    "test/pos/0_7.txt": "Good fun",
    "test/neg/0_2.txt": "Too long",
    # More rows than TFDS writes in one batch.
    **{f"train/neg/{row}_3.txt": f"Dull for the {row}th time" for row in range(1, 350)},
}


@pytest.fixture
def download_from(monkeypatch, tmp_path):
    """Gives the builder a port on loopback in place of its own address, and an empty data folder."""
    from tensorflow_datasets.core.utils import gcs_utils
    from tensorflow_datasets.datasets.imdb_reviews import imdb_reviews_dataset_builder as module

    monkeypatch.setattr(gcs_utils, "_is_gcs_disabled", True)
    monkeypatch.setenv("TFDS_DATA_DIR", str(tmp_path / "tfds"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")

    def point(port):
        monkeypatch.setattr(module, "_DOWNLOAD_URL", f"http://127.0.0.1:{port}/aclImdb_v1.tar.gz")

    with socket.socket() as closed:  # bound but not listening, so connections are refused
        closed.bind(("127.0.0.1", 0))
        point(closed.getsockname()[1])
        yield point


@pytest.fixture
def served(download_from, tmp_path):
    with tarfile.open(tmp_path / "aclImdb_v1.tar.gz", "w:gz") as archive:
        for name, text in REVIEWS.items():
            member = tarfile.TarInfo(f"aclImdb/{name}")
            member.size = len(text.encode())
            archive.addfile(member, io.BytesIO(text.encode()))
    with HTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path)) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        download_from(server.server_port)
        yield
        server.shutdown()


def hide_tensorflow(monkeypatch):
    find_spec = importlib.util.find_spec
    monkeypatch.setattr(
        importlib.util,
        "find_spec",
        lambda name, *rest: None if name == "tensorflow" else find_spec(name, *rest),
    )


def rows(corpus):
    return sorted(zip(corpus.texts, corpus.labels, strict=True))


def expected(part):
    paths = [(text, *name.split("/")) for name, text in REVIEWS.items()]
    return sorted((text, label) for text, split, label, _ in paths if split == part and label != "unsup")


def test_a_set_is_downloaded_prepared_and_read(served, capsys, monkeypatch, tmp_path):
    parts = read_parts("tfds:imdb_reviews")
    assert {name: rows(part) for name, part in parts.items()} == {p: expected(p) for p in ("train", "test")}
    assert capsys.readouterr().out == ""
    assert list((tmp_path / "tfds/imdb_reviews").rglob("*-train.*"))

    # Once prepared, it needs neither the server nor the extra.
    (tmp_path / "aclImdb_v1.tar.gz").unlink()
    hide_tensorflow(monkeypatch)
    assert rows(read("tfds:imdb_reviews@test")) == expected("test")
    assert len(read("tfds:imdb_reviews", ReadingSettings(pool_parts=True))) == len(REVIEWS) - 1
    assert [chunk.texts for chunk in stream("tfds:imdb_reviews@unsupervised")] == [["No label here"]]
    with pytest.raises(InputError, match="row 1 has no label"):
        read("tfds:imdb_reviews@unsupervised")
    with pytest.raises(InputError, match=r"no split 'dev', only .*test"):
        read("tfds:imdb_reviews@dev")


def test_a_set_already_prepared_as_tfrecord_is_read(served, tmp_path):
    import tensorflow_datasets as tfds

    config = tfds.download.DownloadConfig(try_download_gcs=False)
    tfds.builder("imdb_reviews", data_dir=tmp_path / "tfds").download_and_prepare(download_config=config)
    assert rows(read("tfds:imdb_reviews@train")) == expected("train")


def test_a_prepared_set_that_lacks_rows_is_refused(served, tmp_path):
    import pyarrow.parquet
    import tensorflow_datasets as tfds

    config = tfds.download.DownloadConfig(try_download_gcs=False)
    builder = tfds.builder("imdb_reviews", data_dir=tmp_path / "tfds")
    builder.download_and_prepare(download_config=config, file_format="parquet")
    (shard,) = (tmp_path / "tfds").rglob("*-test.parquet*")
    pyarrow.parquet.write_table(pyarrow.parquet.read_table(shard).slice(1), shard)
    with pytest.raises(InputError, match="holds 1 of the 2 rows"):
        read("tfds:imdb_reviews@test")


def test_offline_the_message_says_what_to_do(download_from, monkeypatch):
    monkeypatch.setattr("urllib3.util.retry.Retry.sleep", lambda *_: None)
    with pytest.raises(InputError, match=r"offline.*TFDS_DATA_DIR"):
        read("tfds:imdb_reviews")


def test_without_the_extra_the_message_names_it(download_from, monkeypatch):
    hide_tensorflow(monkeypatch)
    with pytest.raises(InputError, match=r"install .\.\[tfds\]"):
        read("tfds:imdb_reviews")


def test_an_unknown_name_gets_a_suggestion(download_from):
    with pytest.raises(InputError, match="Did you mean 'imdb_reviews'"):
        read("tfds:imdb_review")


def test_an_image_set_is_read_by_pixel_or_by_row(download_from):
    import tensorflow_datasets as tfds

    images = np.arange(2 * 4 * 5 * 3, dtype=np.uint8).reshape(2, 4, 5, 3)

    class TinyImages(tfds.core.GeneratorBasedBuilder):
        VERSION = tfds.core.Version("1.0.0")

        def _info(self):
            features = {
                "image": tfds.features.Image(shape=(4, 5, 3)),
                "label": tfds.features.ClassLabel(names=["a", "b"]),
            }
            features = tfds.features.FeaturesDict(features)
            return self.dataset_info_from_configs(features=features, supervised_keys=("image", "label"))

        def _split_generators(self, manager):
            return {"train": self._generate_examples()}

        def _generate_examples(self):
            return ((row, {"image": image, "label": row}) for row, image in enumerate(images))

    for channels, shape in (None, (2, 20, 3)), (15, (2, 4, 15)):
        corpus = read("tfds:tiny_images", ReadingSettings(channels=channels))
        by_label = dict(zip(corpus.labels, corpus.series, strict=True))
        assert np.array_equal([by_label["a"], by_label["b"]], images.reshape(shape))
