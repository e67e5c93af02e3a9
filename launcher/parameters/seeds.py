"""Which parameters are seeds, and which others merely follow from them."""

import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any

SEED = "seed"

_WEIGHTS = re.compile(r"\.(pt|pth|th|ckpt|safetensors|pkl|npz|npy|h5|hdf5|zip|msgpack)$")
# The 2 of run_2 or models/2.pt may be a seed. That of ppo2 or Hopper-v2 is part of a name.
_NUMBER = re.compile(r"(?:(?<![^\W_])|(?<=seed)|(?<=run)|(?<=\bs)|(?<=_s))(\d+)", re.IGNORECASE)


def seed_keys(declared: str | Sequence[str] | None, axes: Iterable[str]) -> list[str]:
    """Return the keys of the parameters that are seeds.

    These are the `declared` keys. If none are declared and exactly one axis has a name that ends in
    seed, that axis is the seed. Otherwise the key is `seed`.
    """
    if isinstance(declared, str):
        return [declared]
    if declared is not None:
        return list(declared)
    candidates = named_like_seeds(axes)
    if len(candidates) == 1:
        return candidates
    return [SEED]


def named_like_seeds(keys: Iterable[str]) -> list[str]:
    """Return the keys that end in "seed", in upper or lower case."""
    return [key for key in keys if key.lower().endswith(SEED)]


def without(keys: Collection[str], values: Mapping[str, Any]) -> str:
    """Return a text that is the same for any two jobs whose `values` differ only in `keys`."""
    return repr(sorted(item for item in values.items() if item[0] not in keys))


def follows_seed(
    key: str, by_seed: Sequence[tuple[Sequence[Any], Any]], is_aligned: bool = True
) -> bool:
    """Return whether an axis with one value for each seed clearly just follows from the seed.

    `by_seed` pairs the values of the seed parameters with the axis's value. The axis follows the
    seed if its values differ only by the seed's digits, as run_1 and run_2 do. If the user has
    aligned it with the seed, it also does when it is named like a seed, or when it names a file of
    weights for each seed.
    """
    texts = [value for _, value in by_seed if isinstance(value, str)]
    if is_aligned and named_like_seeds([key]):
        return True
    if len(texts) < len(by_seed) or len(set(texts)) < len(texts):
        return False
    if is_aligned and all(map(_WEIGHTS.search, texts)):
        return True
    return _differ_only_by_seed(texts, [seeds for seeds, _ in by_seed])


def _differ_only_by_seed(texts: Sequence[str], seeds_by_text: Sequence[Sequence[Any]]) -> bool:
    """Return whether the texts are the same, except where each has one of its own seeds."""
    # Splitting puts the numbers at odd positions, and the text around them at even ones.
    split_texts = [_NUMBER.split(text) for text in texts]
    if len({len(pieces) for pieces in split_texts}) > 1:
        return False
    digits_by_text = [{str(seed).lstrip("0") for seed in seeds} for seeds in seeds_by_text]
    for position, column in enumerate(zip(*split_texts, strict=True)):
        if len(set(column)) == 1:
            continue
        if position % 2 == 0:
            return False
        for number, seed_digits in zip(column, digits_by_text, strict=True):
            if number.lstrip("0") not in seed_digits:
                return False
    return True
