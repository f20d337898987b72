import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from seqlabel.data import splits

SIZES = st.lists(st.integers(1, 60), min_size=2, max_size=8)


def unequal(rows):
    return np.random.default_rng(0).permutation(len(rows)).astype(np.uint64)


@given(st.lists(st.integers(0, 40), min_size=8, max_size=120), st.integers(0, 9))
def test_equal_texts_stay_together_whatever_their_numbers_are(texts, seed):
    texts = np.array(texts, np.uint64)
    targets = np.arange(len(texts)) % 2
    for one, other in [splits.hold_out(targets, texts, 0.3, seed), *splits.folds(targets, texts, 3, seed)]:
        assert len(one) + len(other) == len(texts) and not set(texts[one]) & set(texts[other])
    first, renumbered = (splits.hold_out(targets, numbers, 0.3, seed)[1] for numbers in (texts, 99 - texts))
    assert first.tolist() == renumbered.tolist()


@given(SIZES, st.floats(0.05, 0.9), st.integers(0, 9))
def test_rows_sorted_by_label_get_a_stratified_split(sizes, fraction, seed):
    targets = np.repeat(np.arange(len(sizes)), sizes)
    kept, held = splits.hold_out(targets, unequal(targets), fraction, seed)
    assert sorted([*kept, *held]) == list(range(len(targets)))
    for size, count in zip(sizes, np.bincount(targets[held], minlength=len(sizes)), strict=True):
        assert abs(count - size * fraction) <= 1
        assert count == 0 if size == 1 else 0 < count < size


@given(SIZES, st.integers(2, 6))
def test_folds_partition_the_rows_and_share_out_each_class(sizes, count):
    targets = np.repeat(np.arange(len(sizes)), sizes)
    folds = splits.folds(targets, unequal(targets), count, 0)
    assert sorted(np.concatenate([inside for _, inside in folds])) == list(range(len(targets)))
    assert all(sorted([*outside, *inside]) == list(range(len(targets))) for outside, inside in folds)
    assert (
        np.ptp([np.bincount(targets[inside], minlength=len(sizes)) for _, inside in folds], axis=0).max() <= 1
    )


def test_the_seed_decides_the_split():
    first, again, other = (
        splits.hold_out(np.arange(100) % 2, unequal(range(100)), 0.2, seed)[1].tolist() for seed in (1, 1, 2)
    )
    assert first == again != other


def test_a_rare_label_among_several_is_on_both_sides():
    targets = np.zeros((200, 2), bool)
    targets[:190, 0] = targets[[3, 7], 1] = True
    assert [targets[rows, 1].sum() for rows in splits.hold_out(targets, unequal(targets), 0.1, 0)] == [1, 1]
