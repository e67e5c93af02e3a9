"""How Fire reads the text of an argument."""

import ast
import re
import warnings
from typing import Any

from ..parameters.values import AsTyped

_PLACEHOLDER = re.compile(r"\{(job_dir|job_id|needs\.[^{}]*)\}")


class _NamesAsText(ast.NodeTransformer):
    def visit_Name(self, node: ast.Name) -> ast.Constant:
        return ast.Constant(node.id)


def is_changed_by_fire(value: Any, text: str) -> bool:
    """Return whether Fire would read the text that is passed for a value as another value."""
    # Digits that were typed with no quotes are a number, and a placeholder becomes other text.
    if isinstance(value, AsTyped) or _PLACEHOLDER.search(text):
        return False
    reading = _reading(text)
    if isinstance(value, list) and isinstance(reading, list):
        items = zip(value, reading, strict=False)
        return any(item != read and not isinstance(item, AsTyped) for item, read in items)
    return bool(reading != value)


def _reading(text: str) -> Any:
    """Return text as a Python literal in which names are text, or as it is if it is no literal."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        try:
            tree = ast.parse(text, mode="eval")
            if isinstance(tree.body, ast.BinOp):
                return text
            return ast.literal_eval(_NamesAsText().visit(tree))
        except (SyntaxError, ValueError, TypeError, RecursionError, MemoryError):
            return text
