"""Making a run folder ready for a launch, which may be the first since its format changed."""

import contextlib
import glob
import os

from .folder import FORMAT, RunFolder
from .hosts import HostFiles, known_hosts
from .plans import plan_ids, read_jobs, read_plans, write_plan


def prepare_folder(folder: RunFolder) -> None:
    """Create the folder, or bring an older one up to today's format."""
    is_old = folder.exists() and folder.stored_format() < FORMAT
    folder.create()  # first, so that an older release never meets a rewritten file
    if is_old:
        _hide_variables(folder)


def _hide_variables(folder: RunFolder) -> None:
    """Rewrite the files in which format 1 left the values of variables for anyone to read."""
    for plan in read_plans(folder):
        write_plan(folder, plan, read_jobs(folder, plan.id))
    for known in known_hosts(folder).values():
        host_files = HostFiles(folder, known.name)
        host_files.remember(known)
        host_files.write_listing(host_files.read_listing())
    for plan_id in plan_ids(folder):
        for script in glob.glob(f"{glob.escape(folder.path)}/*/{plan_id}.sh"):
            with contextlib.suppress(PermissionError):  # a colleague launched it
                os.chmod(script, 0o600)
