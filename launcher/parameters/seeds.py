"""Which parameters are seeds, and which others merely follow from them."""

import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any

SEED = "seed"

_WEIGHTS = re.compile(r"\.(pt|pth|th|ckpt|safetensors|pkl|npz|npy|h5|hdf5|zip|msgpack)$")
# The 2 of run_2 or models/2.pt may be a seed. That of ppo2 or Hopper-v2 is part of a name.
_NUMBER = re.compile(r"(?:(?<![^\W_])|(?<=seed)|(?<=run)|(?<=\bs)|(?<=_s))(\d+)", re.IGNORECASE)


def seed_keys(declared: str | Sequence[str] | None, axes: Iterable[str]) -> list[str]:
    """Those declared, or else `seed`, or else the one axis whose name ends in seed."""
    if declared is not None:
        return [declared] if isinstance(declared, str) else list(declared)
    named = named_like_seeds(axes)
    return named if len(named) == 1 else [SEED]


def named_like_seeds(keys: Iterable[str]) -> list[str]:
    return [key for key in keys if key.lower().endswith(SEED)]


def without(keys: Collection[str], values: Mapping[str, Any]) -> str:
    """The same for jobs that differ only in these."""
    return repr(sorted(item for item in values.items() if item[0] not in keys))


def follows_seed(
    key: str, by_seed: Sequence[tuple[Sequence[Any], Any]], is_aligned: bool = True
) -> bool:
    """For an axis with one value for each seed: whether that leaves no doubt of its part.

    It does if it differs only by the seed's digits. Where the user has aligned it with the seed,
    it also does if it is named as a seed, or holds each seed's own weights.
    """
    texts = [value for _, value in by_seed if isinstance(value, str)]
    if is_aligned and named_like_seeds([key]):
        return True
    if len(texts) < len(by_seed) or len(set(texts)) < len(texts):
        return False
    if is_aligned and all(map(_WEIGHTS.search, texts)):
        return True
    pieces = [_NUMBER.split(text) for text in texts]
    if len({len(own) for own in pieces}) > 1:
        return False
    seeds = [{str(seed).lstrip("0") for seed in own} for own, _ in by_seed]
    return all(
        len(set(column)) == 1
        or (place % 2 and all(c.lstrip("0") in s for c, s in zip(column, seeds, strict=True)))
        for place, column in enumerate(zip(*pieces, strict=True))
    )
