"""A scrambled Sobol sequence.

In every coordinate, the first 2^k points put exactly one point in each interval of width 2^-k.
"""

import itertools
import random
from collections.abc import Iterator

_BITS = 30
# Joe and Kuo's primitive polynomials and first direction numbers, from the second coordinate on.
_JOE_KUO = (
    (3, (1,)),
    (7, (1, 3)),
    (11, (1, 3, 1)),
    (13, (1, 1, 1)),
    (19, (1, 1, 3, 3)),
    (25, (1, 3, 5, 13)),
    (37, (1, 1, 5, 5, 17)),
    (41, (1, 1, 5, 5, 5)),
    (47, (1, 1, 7, 11, 19)),
    (55, (1, 1, 5, 1, 1)),
    (59, (1, 1, 1, 3, 11)),
    (61, (1, 3, 5, 5, 31)),
    (67, (1, 3, 3, 9, 7, 49)),
    (91, (1, 1, 1, 15, 21, 21)),
    (97, (1, 3, 1, 13, 27, 49)),
)


def coordinate(number: int, seed: str | None) -> Iterator[float]:
    """Yield coordinate `number` of each point in turn, strictly between 0 and 1.

    The sequence is scrambled unless `seed` is None.
    """
    directions = _direction_numbers(number)
    point = 0
    if seed is not None:
        # Each bit flips a random choice of those below it, and then all get a random shift.
        generator = random.Random(seed)
        flips = [(1 << bit) | generator.getrandbits(bit) for bit in range(_BITS)]
        directions = [_scramble(direction, flips) for direction in directions]
        point = generator.getrandbits(_BITS)
    for index in itertools.count(1):
        yield (point + 0.5) / 2**_BITS
        # In Gray code order, each point differs from the one before by one direction number.
        lowest_set_bit = (index & -index).bit_length() - 1
        point ^= directions[lowest_set_bit]


def _direction_numbers(number: int) -> list[int]:
    if number == 0:
        odd_numbers = [1] * _BITS
    elif number <= len(_JOE_KUO):
        polynomial, first_numbers = _JOE_KUO[number - 1]
        odd_numbers = _extend(polynomial, first_numbers)
    else:  # random ones spread a coordinate as evenly by itself, though less so against the others
        generator = random.Random(number)
        odd_numbers = [generator.getrandbits(bit + 1) | 1 for bit in range(_BITS)]
    return [value << (_BITS - 1 - bit) for bit, value in enumerate(odd_numbers)]


def _extend(polynomial: int, first_numbers: tuple[int, ...]) -> list[int]:
    """Continue the first direction numbers by the recurrence that the polynomial defines."""
    degree = len(first_numbers)
    numbers = list(first_numbers)
    while len(numbers) < _BITS:
        following = numbers[-degree]
        for back in range(1, degree + 1):
            if (polynomial >> (degree - back)) & 1:
                following ^= numbers[-back] << back
        numbers.append(following)
    return numbers


def _scramble(value: int, flips: list[int]) -> int:
    scrambled = 0
    for bit, flip in enumerate(flips):
        if (value >> bit) & 1:
            scrambled ^= flip
    return scrambled
