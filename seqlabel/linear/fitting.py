"""The recipe: which n-grams to use, how much each counts, and a linear SVM for each output.

An n-gram counts for more the rarer it is and the more its naive Bayes ratio tells the classes apart
(after Wang and Manning, 2012). Every choice follows from the number and the length of the texts.
"""

import dataclasses
import math
import warnings
from collections.abc import Callable, Iterable

import numpy as np
import polars as pl
from jaxtyping import Bool, Float, Int
from scipy.sparse import csr_array

from seqlabel.config.text import TextSettings
from seqlabel.linear.ngrams import Ngrams, features, take
from seqlabel.text.tokenizer import fit_tokenizer

Chunks = Callable[[], Iterable[pl.Series]]
Targets = Int[np.ndarray, " rows"] | Bool[np.ndarray, "rows classes"]

LONG_TEXT = 800  # characters on average; longer texts are read as words alone
MAX_CHARACTERS = 5_000_000  # so is a larger corpus, which shows enough spellings of each word
SHARD_TOKENS = 8_000_000  # a larger corpus is fitted in shards of this size, and their weights averaged
MAX_NGRAMS = 2_000_000
MAX_WEIGHTS = 30_000_000
FEW_ROWS = 200  # with fewer, an n-gram of a single text is worth keeping
MAX_WORK = 400_000_000  # non-zero features × outputs; past it, each output sees a sample of its negatives
NEGATIVES_PER_POSITIVE = 20  # the least that such a sample keeps
LOGITS_PER_MARGIN = 4.0

WORDS = TextSettings(
    tokens="words",
    lowercase=True,
    strip_html=False,
    char_ngrams=0,
    min_count=1,
    vocab_size=500_000,
    max_length=100_000,
    keep="last",
)
CHARACTERS = dataclasses.replace(WORDS, tokens="characters", vocab_size=6_000)  # five fit into one key


def fit(
    chunks: Chunks, targets: Targets, classes: int
) -> tuple[list[Ngrams], Float[np.ndarray, "ngrams outputs"], Float[np.ndarray, " outputs"]]:
    """The n-grams of each kind of token, their weights, and the biases."""
    rows, labels = len(targets), _one_against_rest(targets, classes)
    outputs = labels.shape[1]
    characters = sum(int(chunk.str.len_chars().cast(pl.Int64).sum()) for chunk in chunks())
    long = characters > LONG_TEXT * rows
    kinds = [(WORDS, 3)] if long or characters > MAX_CHARACTERS else [(WORDS, 3), (CHARACTERS, 5)]
    fitted = [fit_tokenizer(settings, chunks) for settings, _ in kinds]

    shard_count = min(math.ceil(len(fitted[0].encoded.ids) / SHARD_TOKENS), rows)
    order = np.argsort(targets, kind="stable") if targets.ndim == 1 else np.arange(rows)
    shards = [np.sort(order[first::shard_count]) for first in range(shard_count)]

    min_texts = 1 if rows < FEW_ROWS else 3 if long else 2
    limit = max(min(MAX_NGRAMS, MAX_WEIGHTS // outputs) // len(kinds), 1)
    views, presences = [], []
    for (tokenizer, texts, _), (_, longest) in zip(fitted, kinds, strict=True):
        view, presence = Ngrams.commonest(tokenizer, longest, take(texts, shards[0]), limit, min_texts)
        view = dataclasses.replace(view, scales=_scales(presence, labels[shards[0]], long))
        views.append(view)
        presences.append(presence)

    weights = np.zeros((sum(len(view.keys) for view in views), outputs), np.float32)
    biases = np.zeros(outputs, np.float32)
    for number, shard in enumerate(shards):
        if number:
            presences = [v.presence(take(f.encoded, shard)) for v, f in zip(views, fitted, strict=True)]
        inputs, positives = features(views, presences), labels[shard].tocsc()
        share = min(1.0, MAX_WORK / max(inputs.nnz * outputs, 1))
        for output in range(outputs):
            weight, bias = _svm(inputs, positives[:, [output]].toarray()[:, 0], share, cost=COST[long])
            weights[:, output] += weight / shard_count
            biases[output] += bias / shard_count
    return views, weights, biases


COST = {False: 0.4, True: 2.0}


def _one_against_rest(targets: Targets, classes: int) -> csr_array:
    """Whether each row is a positive for each output."""
    if targets.ndim == 2:
        return csr_array(targets)
    if classes == 2:
        return csr_array(targets[:, None] == 1)
    rows = len(targets)
    return csr_array((np.ones(rows, bool), (np.arange(rows), targets)), shape=(rows, classes))


def _scales(presence: csr_array, labels: csr_array, long: bool) -> Float[np.ndarray, " ngrams"]:
    texts = presence.sum(axis=0)
    rarity = 1 + np.log((1 + presence.shape[0]) / (1 + texts))
    if labels.shape[1] > 1:
        return rarity.astype(np.float32)
    positive = presence.T @ labels.toarray()[:, 0]
    return (np.sqrt(rarity) * _ratio(positive, texts - positive) ** (0.75 if long else 0.5)).astype(
        np.float32
    )


def _ratio(positive: np.ndarray, negative: np.ndarray) -> Float[np.ndarray, " ngrams"]:
    """The size of the log ratio of each n-gram's smoothed shares in the positive and the negative texts."""
    positive, negative = positive + 1.0, negative + 1.0
    return abs(np.log(positive / positive.sum() * negative.sum() / negative))


def _svm(inputs: csr_array, positive: Bool[np.ndarray, " rows"], share: float, cost: float):
    from sklearn.exceptions import ConvergenceWarning
    from sklearn.svm import LinearSVC

    count, rows = int(positive.sum()), len(positive)
    if count in (0, rows):
        return np.zeros(inputs.shape[1]), np.log((count + 1) / (rows - count + 1))
    svm = LinearSVC(C=cost, dual=True, tol=0.1, max_iter=100, random_state=0)
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        svm.fit(inputs, positive)
    return LOGITS_PER_MARGIN * svm.coef_[0], LOGITS_PER_MARGIN * svm.intercept_[0]
