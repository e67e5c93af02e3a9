"""A scrambled Sobol sequence. The first 2^k points put one in each 2^-k of every coordinate."""

import itertools
import random
from collections.abc import Iterator

_BITS = 30
# Joe and Kuo's primitive polynomials and first direction numbers, from the second coordinate on.
_KNOWN = (
    *((3, 1), (7, 1, 3), (11, 1, 3, 1), (13, 1, 1, 1), (19, 1, 1, 3, 3), (25, 1, 3, 5, 13)),
    *((37, 1, 1, 5, 5, 17), (41, 1, 1, 5, 5, 5), (47, 1, 1, 7, 11, 19), (55, 1, 1, 5, 1, 1)),
    *((59, 1, 1, 1, 3, 11), (61, 1, 3, 5, 5, 31), (67, 1, 3, 3, 9, 7, 49)),
    *((91, 1, 1, 1, 15, 21, 21), (97, 1, 3, 1, 13, 27, 49)),
)


def coordinate(number: int, seed: str | None) -> Iterator[float]:
    """One coordinate of each point in turn, strictly between 0 and 1. No seed, no scrambling."""
    directions, point = _directions(number), 0
    if seed is not None:
        # Each bit flips a random choice of those below it, and then all get a random shift.
        generator = random.Random(seed)
        flips = [1 << bit | generator.getrandbits(bit) for bit in range(_BITS)]
        directions = [_mixed(direction, flips) for direction in directions]
        point = generator.getrandbits(_BITS)
    for index in itertools.count(1):
        yield (point + 0.5) / 2**_BITS
        point ^= directions[(index & -index).bit_length() - 1]


def _directions(number: int) -> list[int]:
    if number > len(_KNOWN):  # as even by itself, though less so against the others
        generator = random.Random(number)
        odd = [generator.getrandbits(bit + 1) | 1 for bit in range(_BITS)]
    elif number == 0:
        odd = [1] * _BITS
    else:
        polynomial, *odd = _KNOWN[number - 1]
        degree = len(odd)
        while len(odd) < _BITS:
            following = odd[-degree]
            for back in range(1, degree + 1):
                following ^= (polynomial >> degree - back & 1) * odd[-back] << back
            odd.append(following)
    return [value << _BITS - 1 - bit for bit, value in enumerate(odd)]


def _mixed(value: int, flips: list[int]) -> int:
    mixed = 0
    for bit, flip in enumerate(flips):
        mixed ^= flip * (value >> bit & 1)
    return mixed
