"""Which workers have started on a plan, so that waiting ends when they are all gone."""

import os

from . import files
from .attempts import read_process
from .folder import RunFolder
from .processes import Process
from .records import json_line


def register_worker(folder: RunFolder, plan_id: str, worker: Process) -> None:
    name = f"{plan_id}.{os.urandom(4).hex()}.json"
    files.replace(f"{folder.workers}/{name}", [json_line(worker._asdict())])


def registered_workers(folder: RunFolder, plan_id: str) -> list[Process]:
    names = (name for name in os.listdir(folder.workers) if name.startswith(f"{plan_id}."))
    return [worker for name in names if (worker := read_process(f"{folder.workers}/{name}"))]
