"""Initial word vectors from the training texts alone: words in similar contexts get similar vectors.

They are the truncated SVD of the positive pointwise mutual information between each word and the words near
it (Levy et al., 2015). No label is read.
"""

import numpy as np
from jaxtyping import Float, Int
from scipy.sparse import csr_array
from sklearn.utils.extmath import randomized_svd

from seqlabel.text.encoded import Encoded, numbered

MAX_TOKENS = 6_000_000  # of a larger corpus, evenly spaced texts are read
SMOOTHING = 0.75  # the power of a neighbour's count, without which rare neighbours would dominate
SCALE = 0.25  # the root mean square of a vector's entries


def context_vectors(texts: Encoded, rows: int, width: int, window: int) -> Float[np.ndarray, "rows width"]:
    """For each row of the embedding, a vector of one fixed length; or zeros, if no word is near it."""
    words, counts = _neighbours(texts, window)
    vectors = np.zeros((rows, width), np.float32)
    if len(words) < 2:
        return vectors
    left, strengths, _ = randomized_svd(_information(counts), width + 1, n_iter=3, random_state=0)
    found = (left * np.sqrt(strengths))[:, 1:]  # the first direction is much the same for all words
    lengths = np.linalg.norm(found, axis=1, keepdims=True)
    vectors[words, : found.shape[1]] = found * (SCALE * np.sqrt(width) / np.maximum(lengths, 1e-4))
    return vectors


def _neighbours(texts: Encoded, window: int) -> tuple[Int[np.ndarray, " words"], csr_array]:
    """The words' rows in the embedding, and how often each two are within `window` places in one text."""
    texts = texts.take(np.arange(0, len(texts), len(texts.ids) // MAX_TOKENS + 1))
    words, ids = numbered(texts.ids if texts.pieces is None else texts.pieces[texts.ids, 0])
    text_of = np.repeat(np.arange(len(texts), dtype=np.int32), texts.lengths)
    counts = csr_array((len(words), len(words)), dtype=np.float32)
    for distance in range(1, window + 1):
        near = text_of[distance:] == text_of[:-distance]
        pairs = ids[distance:][near], ids[:-distance][near]
        counts += csr_array((np.ones(len(pairs[0]), np.float32), pairs), shape=counts.shape)
    return words, counts + counts.T


def _information(counts: csr_array) -> csr_array:
    """max(0, log P(neighbour | word) / P(neighbour))"""
    pairs, totals = counts.tocoo(), counts.sum(axis=1)
    smoothed = totals**SMOOTHING
    ratios = pairs.data * smoothed.sum() / (totals[pairs.row] * smoothed[pairs.col])
    likely = ratios > 1
    return csr_array((np.log(ratios[likely]), (pairs.row[likely], pairs.col[likely])), shape=counts.shape)
