"""Tasks on tokens. Each function draws one example of exactly `length` tokens."""

import functools
import itertools
import statistics
from collections.abc import Callable
from random import Random

import numpy as np

from seqlabel.config.tasks import Task

FILLER = np.array(list("abcd"))

Example = tuple[list[str], str]  # tokens, and their label


def counting(random: np.random.Generator, length: int, task: Task) -> Example:
    """The number of ones, modulo `classes`."""
    bits = random.integers(2, size=length).tolist()
    return ["01"[bit] for bit in bits], str(sum(bits) % task.classes)


def parity(random: np.random.Generator, length: int, task: Task) -> Example:
    tokens, _ = counting(random, length, task)
    return tokens, "odd" if tokens.count("1") % 2 else "even"


def recall(random: np.random.Generator, length: int, task: Task) -> Example:
    """The first token. Filler follows it."""
    first = str(random.integers(task.classes))
    return [first, *FILLER[random.integers(len(FILLER), size=length - 1)].tolist()], first


def order(random: np.random.Generator, length: int, task: Task) -> Example:
    """Two marks, each x or y, in their order among filler. After Hochreiter and Schmidhuber, 1997."""
    tokens = FILLER[random.integers(len(FILLER), size=length)]
    marks = ["xy"[bit] for bit in random.integers(2, size=2)]
    tokens[np.sort(random.choice(length, 2, replace=False))] = marks
    return tokens.tolist(), "".join(marks)


def pairs(random: np.random.Generator, length: int, task: Task) -> Example:
    """Associative recall: distinct keys, each followed by its value, and then one of the keys again."""
    count, spare = divmod(length - 1, 2)
    keys = [f"k{key}" for key in random.permutation(task.keys)[:count].tolist()]
    values = [f"v{value}" for value in random.integers(task.classes, size=count).tolist()]
    asked = random.integers(count)
    return ["a"] * spare + [*itertools.chain(*zip(keys, values, strict=True)), keys[asked]], values[asked]


@functools.cache
def _permutations(degree: int) -> list[str]:
    return ["".join(one) for one in itertools.permutations("12345"[:degree])]


def composition(degree: int, random: np.random.Generator, length: int, task: Task) -> Example:
    """The arrangement of 1 to `degree` after every token. `231` takes the second, the third and the first."""
    group = _permutations(degree)
    tokens = [group[index] for index in random.integers(len(group), size=length).tolist()]
    arrangement = group[0]
    for token in tokens:
        arrangement = "".join([arrangement[int(place) - 1] for place in token])
    return tokens, arrangement


OPERATORS: dict[str, Callable[[list[int]], int]] = {
    "min": min,
    "max": max,
    "med": lambda values: int(statistics.median(values)),
    "sum": lambda values: sum(values) % 10,
}


def listops(random: np.random.Generator, length: int, task: Task) -> Example:
    """The value of nested operators, each with 2 to 5 arguments. After Nangia and Bowman, 2018."""
    draw, tokens = Random(int(random.integers(2**63))), []  # much quicker than NumPy for single numbers

    def argument_lengths(total: int) -> list[int]:
        while True:
            cuts = sorted(draw.sample(range(1, total), draw.randint(2, min(5, total)) - 1))
            lengths = [end - start for start, end in itertools.pairwise([0, *cuts, total])]
            if 2 not in lengths and 3 not in lengths:  # a digit has one token, and a list four or more
                return lengths

    def expression(length: int) -> int:
        if length == 1:
            tokens.append(str(digit := draw.randrange(10)))
            return digit
        tokens.append(operator := draw.choice(list(OPERATORS)))
        values = [expression(argument) for argument in argument_lengths(length - 2)]
        tokens.append("end")
        return OPERATORS[operator](values)

    return tokens, str(expression(length))


MAKERS: dict[str, Callable[[np.random.Generator, int, Task], Example]] = {
    "parity": parity,
    "counting": counting,
    "recall": recall,
    "order": order,
    "pairs": pairs,
    "s3": functools.partial(composition, 3),
    "s5": functools.partial(composition, 5),
    "listops": listops,
}
