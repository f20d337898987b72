import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.preprocessing import StandardScaler

from seqlabel import Corpus, InputError
from seqlabel.batching.series import SeriesPacker, series_batches
from seqlabel.config.series import SeriesSettings
from seqlabel.series.scaler import Scaler


def fitted(series, **settings):
    corpus = Corpus.of(series, kind="series")
    scaler = Scaler.fit(SeriesSettings(**settings), corpus.channels, corpus.chunks)
    return scaler, scaler.encode(corpus.chunks())


def test_channels_and_differences_are_standardized_as_scikit_learn_does(waves):
    series = [np.hstack([one + 1e9, np.full((len(one), 1), 0.1)]) for one in waves()[0]]
    features = np.concatenate([np.hstack([one, one - one[[0, *range(len(one) - 1)]]]) for one in series])
    assert_allclose(
        fitted(series, differences=True)[1].values, StandardScaler().fit_transform(features), atol=1e-4
    )


def test_scaling_within_each_series_ignores_its_offset_and_size():
    shape = np.array([1.0, 3, 2, 7])
    first, second = np.split(fitted([shape, 50 * shape + 9], scaling="series")[1].values, 2)
    assert_allclose(first, second, atol=1e-6)


def test_gaps_are_interpolated_and_an_absent_channel_is_the_training_mean():
    nan = np.nan
    assert fitted([[nan, 1.0, nan, nan, 4.0]], scaling="none")[1].values.ravel().tolist() == [1, 1, 2, 3, 4]
    values = fitted([[[1.0, 5.0], [2.0, 7.0]], [[3.0, nan], [4.0, nan]]])[1].values
    assert values[:, 1].tolist() == [-1, 1, 0, 0]
    with pytest.raises(InputError, match="Channel 2 has no value"):
        fitted([[[1.0, nan], [2.0, nan]]])


def test_a_stride_groups_steps_and_repeats_the_last():
    scaled = fitted([[1.0, 2, 3, 4, 5], [], [6.0]], scaling="none", stride=2)[1]
    assert scaled.values.tolist() == [[1, 2], [3, 4], [5, 5], [6, 6]]
    assert (scaled.lengths.tolist(), scaled.full_lengths.tolist()) == ([3, 0, 1], [5, 0, 1])


def test_a_permutation_is_the_same_for_all_rows_and_is_stored(tmp_path):
    rows = np.arange(20.0).reshape(2, 10)
    scaler, scaled = fitted(rows, scaling="none", permute=0)
    first, second = scaled.values.reshape(2, 10)
    assert sorted(first) == list(range(10)) != list(first) and (second == first + 10).all()
    scaler.save(tmp_path)
    assert Scaler.load(tmp_path) == scaler
    with pytest.raises(InputError, match="10 and of 3 steps"):
        scaler.encode(Corpus.of(rows[:, :3]).chunks())


@given(st.integers(1, 5), st.sampled_from([None, 1]), st.integers(2, 12))
def test_weights_go_back_to_the_steps_that_they_came_from(stride, permute, steps):
    series = np.arange(1.0, 2 * steps + 1).reshape(steps, 2)
    scaler, scaled = fitted([series], scaling="none", stride=stride, permute=permute)
    copies = scaler.by_step(np.ones_like(scaled.values), steps)
    assert_array_equal(scaler.by_step(scaled.values, steps), copies * series)


@given(st.lists(st.integers(0, 70), min_size=1, max_size=30))
def test_batches_hold_every_series_once_and_zeros_elsewhere(lengths):
    series = [np.arange(1.0, length + 1) + 100 * row for row, length in enumerate([*lengths, 1])]
    scaled, everything = fitted(series, scaling="none")[1], np.arange(len(series))
    for batches in list(series_batches(scaled)), list(SeriesPacker(scaled, 64, devices=2).pack(everything)):
        assert sorted(np.concatenate([batch.rows for batch in batches])) == everything.tolist()
        for rows, values, mask in batches:
            assert not values[~mask].any()
            for column, row in enumerate(rows):
                assert_array_equal(values[mask[:, column], column, 0], series[row])
