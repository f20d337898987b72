import re

import numpy as np
import pytest

import seqlabel
from seqlabel.config.reading import ReadingSettings
from seqlabel.data import sources
from seqlabel.errors import InputError


def recalled(text):
    *stored, asked = text.removeprefix("a ").split()
    memory = dict(zip(stored[::2], stored[1::2], strict=True))
    assert 2 * len(memory) == len(stored)
    return memory[asked]


def composed(text):
    """By permutation matrices."""
    matrices = [np.eye(len(token), dtype=int)[[int(place) - 1 for place in token]] for token in text.split()]
    return "".join(map(str, np.linalg.multi_dot(matrices[::-1]).argmax(axis=1) + 1))


def evaluated(text):
    """By rewriting the innermost lists."""

    def value(match):
        digits = sorted(map(int, match[2].split()))
        median = (digits[len(digits) // 2] + digits[(len(digits) - 1) // 2]) // 2
        return str({"min": digits[0], "max": digits[-1], "med": median, "sum": sum(digits) % 10}[match[1]])

    for _ in range(10):
        text = re.sub(r"(min|max|med|sum)((?: \d){2,5}) end", value, text)
    return text


SHORTEST = {"pairs": 3, "listops": 4}
ANSWERS = {
    "pairs": recalled,
    "s3": composed,
    "s5": composed,
    "listops": evaluated,
    "parity": lambda text: ["even", "odd"][text.count("1") % 2],
    "counting,classes=5": lambda text: str(text.count("1") % 5),
    "recall,classes=12": lambda text: re.fullmatch(r"(\d+)( [a-d])+", text)[1],
    "order": lambda text: "".join(re.fullmatch(r"[a-d ]*([xy])[a-d ]*([xy])[a-d ]*", text).groups()),
}


@pytest.mark.parametrize("task", ANSWERS)
def test_labels_follow_from_the_texts_and_parts_share_none(task):
    parts = sources.read_parts(f"task:{task},length=9,test_length=20,rows=400", ReadingSettings())
    lengths = {part: {len(text.split()) for text in corpus.texts} for part, corpus in parts.items()}
    assert lengths["train"] == set(range(SHORTEST.get(task, 2), 10)) >= lengths["validation"]
    assert lengths["test"] == set(range(10, 21))
    assert len(parts["train"]) == 400
    assert not set(parts["train"].texts) & set(parts["validation"].texts)
    assert len(set(parts["validation"].texts)) == len(parts["validation"]) > 50
    for corpus in parts.values():
        assert corpus.labels == [ANSWERS[task](text) for text in corpus.texts]


def test_a_task_depends_on_its_options_alone():
    first, again, other = (seqlabel.read(f"task:order,rows=100,seed={seed}").texts for seed in (1, 1, 2))
    assert first == again != other


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("task:party", "Did you mean 'parity'"),
        ("task:parity,classes=3", "no option 'classes'"),
        ("task:pairs,length=100", "raise keys to 199"),
        ("task:parity,length=2", "length from 8"),
        ("task:parity,length=ten", "length from 8"),
        ("task:parity,length=20,test-length=20", "raise test_length above 20"),
        ("task:recall,length=9000,rows=1000000", "Lower one of them"),
    ],
)
def test_bad_options(source, message):
    with pytest.raises(InputError, match=message):
        seqlabel.read(source)


def test_a_task_is_never_cut():
    with pytest.raises(InputError, match="--max-length 400 would cut"):
        seqlabel.train("task:parity,test_length=500", max_length=400)


def test_plain_training_solves_parity_beyond_the_trained_length():
    model = seqlabel.train("task:parity", epochs=5, verbose=False)
    binned = model.results["parts"]["test"]["by_length"]
    assert min(binned["lengths"]) > 16
    assert sum(binned["rows"]) == 2000
    assert min(binned["accuracy"]) > 0.99
    assert "Accuracy against length" in model.report()
    assert model.settings.text.max_length >= 10_000  # so that `evaluate` cuts no longer task either
