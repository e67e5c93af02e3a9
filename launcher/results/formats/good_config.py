"""Each task's best settings as a `good_config`, in Python or YAML, with remarks as comments."""

import json
from collections.abc import Sequence
from typing import Any

from ...store.encoding import finite
from ..winners import Verdict


def as_python(verdicts: Sequence[Verdict]) -> str:
    """Return Python that defines `good_config`, or `best` if the sweep has no tasks."""
    if _has_no_tasks(verdicts):
        return f"{_comments(verdicts, '')}best = {verdicts[0].params!r}\n"
    lines = ["good_config = {"]
    for task_verdicts in _by_task(verdicts):
        winner = task_verdicts[0]
        task = finite(winner.cell.group.task)
        if isinstance(task, list):  # a list cannot be a dict's key
            task = tuple(task)
        lines.append(f"{_comments(task_verdicts, '    ')}    {task!r}: {winner.params!r},")
    return "\n".join([*lines, "}", ""])


def as_yaml(verdicts: Sequence[Verdict]) -> str:
    """Return YAML that defines `good_config`, or `best` if the sweep has no tasks."""
    if not verdicts:
        return "good_config: {}\n"
    if _has_no_tasks(verdicts):
        return f"{_comments(verdicts, '')}best: {_yaml_value(verdicts[0].params)}\n"
    lines = ["good_config:"]
    for task_verdicts in _by_task(verdicts):
        winner = task_verdicts[0]
        task = _yaml_value(finite(winner.cell.group.task))
        lines.append(f"{_comments(task_verdicts, '  ')}  {task}: {_yaml_value(winner.params)}")
    return "\n".join([*lines, ""])


def _by_task(verdicts: Sequence[Verdict]) -> list[list[Verdict]]:
    """Split the verdicts into lists that each hold a winner, and then its runners-up."""
    by_task: list[list[Verdict]] = []
    for verdict in verdicts:
        if verdict.rank == 1:
            by_task.append([])
        by_task[-1].append(verdict)
    return by_task


def _has_no_tasks(verdicts: Sequence[Verdict]) -> bool:
    return len(_by_task(verdicts)) == 1 and verdicts[0].cell.group.task is None


def _comments(verdicts: Sequence[Verdict], indent: str) -> str:
    return "".join(f"{indent}# {verdict.remark}\n" for verdict in verdicts)


def _yaml_value(value: Any) -> str:
    """Spell a value as JSON, which is YAML too, and leaves no doubt about what is text."""
    text = json.dumps(value, ensure_ascii=False)
    if text.isprintable():
        return text
    return json.dumps(value)
