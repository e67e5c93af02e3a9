"""Finding what a torch call was given or has returned, for the stand-ins that see every call."""

import torch


def leaves(nested):
    """Return all that is in nested tuples, lists and dicts. Torch's `tree_leaves` is far slower."""
    if isinstance(nested, dict):
        nested = list(nested.values())
    if isinstance(nested, tuple | list):
        return [leaf for item in nested for leaf in leaves(item)]
    return [nested]


def tensors_in(nested):
    return [leaf for leaf in leaves(nested) if isinstance(leaf, torch.Tensor)]
