"""Recognising the parameter that names the task, when a sweep has not said which it is."""

from collections.abc import Collection

TASK_NAMES = ("task", "env", "env_id", "env_name", "game")


def overlooked_task(task_key: str, keys: Collection[str], axes: Collection[str]) -> str | None:
    """Return an axis that is named like a task, if the jobs' `keys` lack the sweep's `task_key`."""
    if task_key in keys:
        return None
    return next((key for key in axes if key.replace("-", "_") in TASK_NAMES), None)
