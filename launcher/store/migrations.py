"""From the records of format 1 to today's. No other module knows an older format.

Each function takes a record of any format as JSON, and returns it in today's. A folder can hold
records of both, so each is recognised by its own keys.
"""

import json
import math

from .encoding import Json

OLD_CLAIM, OLD_OUTCOME = b'"task":', b'"need":'
"""A claim or an outcome whose text lacks this key needs no migration."""

_ORIGIN_KEYS = (
    *("experiment", "overrides", "share", "grid_digest", "label_keys", "good_config_key"),
    *("good_config", "search", "trials"),
)
_PROGRAM_KEYS = (
    *("directory", "command", "env", "carried_patterns", "carried_env", "snapshot", "own_folder"),
    *("uses_hydra", "wandb_literals", "style", "positional", "as_typed"),
)
_RESOURCE_KEYS = (
    *("parallel", "gpus", "jobs_per_gpu", "gpu_cap", "avoid_used_gpus", "gpus_per_job", "pack"),
)
_POLICY_KEYS = (
    *("retries", "retry_backoff", "timeout", "silence_timeout", "max_failures", "pause", "grace"),
    "on_finish",
)
_PLAN_GROUPS = {
    "origin": _ORIGIN_KEYS,
    "program": _PROGRAM_KEYS,
    "resources": _RESOURCE_KEYS,
    "policy": _POLICY_KEYS,
    "session": ("layout", "panes_per_window", "monitors", "windows", "window_names"),
    "measure": ("metric", "seed_key"),
}


def is_old_plan(stored: Json) -> bool:
    return "program" not in stored


def plan(stored: Json) -> Json:
    """Group a plan's settings, which format 1 kept side by side."""
    if not is_old_plan(stored):
        return stored
    migrated = dict(stored)
    for group, keys in _PLAN_GROUPS.items():
        migrated[group] = {key: migrated.pop(key) for key in keys if key in stored}
    migrated["resources"]["min_free_memory"] = f"{stored.get('min_free_mib', 0)}M"
    if stored.get("slurm") is not None:
        array = {"settings": stored["slurm"], "size": stored["tasks"], "user": stored["user"]}
        migrated |= {"backend": "slurm", "scheduler": array}
    if stored.get("tuning"):
        rungs = [[_step(step), seeds] for step, seeds in stored["tuning"]["rungs"]]
        migrated["tuning"] = {**stored["tuning"], "rungs": rungs}
    return migrated


def allocation(stored: Json) -> Json:
    """Rename the number of an allocation in a claim or a plan's job. Format 1 called it a task."""
    if "task" in stored:
        stored["allocation"] = stored.pop("task")
    return stored


def outcome(stored: Json) -> Json:
    """Rename what the next attempt demands of a GPU. Format 1 called it a need."""
    if "need" in stored:
        stored["demand"] = stored.pop("need")
    return stored


def pulled(text: str) -> Json:
    """Read the marker in a pulled folder, which in format 1 was a line of three words."""
    if text.startswith("{"):
        stored: Json = json.loads(text)
        return stored
    host, times_set_aside, local_attempts = text.split()
    return {"host": host, "times_set_aside": times_set_aside, "local_attempts": local_attempts}


def listing(stored: Json) -> Json:
    """Give each job in a host's listing a typed state, where format 1 had a word."""
    plans = {plan_id: plan(old) for plan_id, old in stored.get("plans", {}).items()}
    jobs = [_listed_job(entry) for entry in stored.get("jobs", ())]
    return {"plans": plans, "jobs": jobs}


def _listed_job(old: Json) -> Json:
    if isinstance(old["state"], dict):
        return old
    number, attempt_state, heartbeat_age = old["last"]
    if not number:
        attempt_state = "not launched"
    last = {
        "number": number,
        "state": attempt_state,
        "claim": old["claim"] and allocation(old["claim"]),
        "outcome": old["outcome"] and outcome(old["outcome"]),
        "heartbeat_age": heartbeat_age,
        "is_deleted": old.get("is_deleted", False),
        "is_stale": old.get("is_stale", False),
    }
    entry = {"job": allocation(old["job"]), "plan": old["plan"], "last": last}
    entry["state"] = _state(old)
    entry["report"] = {"times_set_aside": old["times_set_aside"], "silence": old.get("silence")}
    if old["metric"]:
        entry["report"]["metric"] = [*old["metric"], *(old.get("progress") or ())]
    if old["granted_by"]:
        entry["grant"] = [old["granted_by"], number + 1, old["task"]]
    if old["task"] is not None and old["state"] == "pending":
        entry["allocation"] = {"number": old["task"], "phase": "queued"}
    if old.get("trial"):
        results = {result["attempt"]: result for result in old["trial"]["results"]}
        trial = {"asked": _step(old["trial"]["asked"]), "results": results}
        entry["search"] = {"trial": trial, "is_decided": old.get("is_decided", False)}
    return entry


def _state(old: Json) -> Json:
    if old["state"] == "running":
        return {"type": "Running", "note": old["note"]}
    if old["state"] != "pending":
        return {"type": "Ended", "how": old["state"], "note": old["note"]}
    waits = old.get("waits", [])
    waiting = {"type": "Waiting", "why": "worker", "waits": waits, "note": old["note"]}
    if waits:
        waiting["why"] = "needs"
    return waiting | {"is_coming": all(wait["is_coming"] for wait in waits)}


def _step(stored: float | None) -> float:
    """Return a rung's step. Format 1 wrote the end of a run as null."""
    if stored is None:
        return math.inf
    return stored
