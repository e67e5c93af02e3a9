"""Recording the present settings that a search tries first."""

from ..loading.present import PRESENT_FILE, recorded_settings
from ..loading.request import Request
from ..store.encoding import write_record
from ..store.folder import RunFolder
from ..store.upgrading import prepare_folder


def record_present_settings(request: Request) -> None:
    """Add a request's present settings to its run folder, where later commands find them."""
    if request.grid.present is None:
        return
    before = recorded_settings(request.experiment.run_folder)
    settings = {
        task: {**request.grid.present.get(task, {}), **before.get(task, {})}
        for task in [*before, *request.grid.present]
    }
    if settings != before:
        folder = RunFolder(request.experiment.run_folder)
        prepare_folder(folder)
        write_record(f"{folder.path}/{PRESENT_FILE}", settings, durable=True)
