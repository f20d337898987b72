import jax
import numpy as np
import pytest

from seqlabel.nn.compiling import random_key
from seqlabel.nn.dropout import bernoulli


@pytest.mark.parametrize("chance", [0.1, 0.5, 0.7])
def test_masks_have_their_rate_and_no_correlation_across_positions_or_keys(chance):
    draw = jax.jit(lambda seed: bernoulli(random_key(seed), chance, (64, 64, 64)).ravel())
    masks = np.array([draw(seed) for seed in range(6)], float)
    noise = 1 / np.sqrt(masks.shape[1])  # the standard error of a correlation
    assert abs(masks.mean(axis=1) - chance).max() < 4.5 * noise * np.sqrt(chance * (1 - chance))
    assert abs(np.corrcoef(masks) - np.eye(6)).max() < 4.5 * noise
    for mask in masks - chance:
        at_every_lag = np.fft.irfft(abs(np.fft.rfft(mask)) ** 2) / (mask @ mask)
        assert abs(at_every_lag[1:]).max() < 6.5 * noise
