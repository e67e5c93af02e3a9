"""Keeping a search from ranking candidates that ran different code."""

from collections.abc import Collection

from ...code.agreement import differing_parts
from ...code.stage import StageCode
from ...code.today import Today
from ...code.usage import Versions
from ...code.variables import variables_of
from ...records.plans import Plan
from ...store.folder import RunFolder

CODE_HAS_CHANGED = (
    "The code has changed in the middle of a search, so no more of its jobs start. Undo the edit "
    "or `accept` it, and launch again. Or else `rerun --outdated`."
)


class SearchCode:
    """This compares the versions behind a search's scores with what its plan would run now."""

    def __init__(self, folder: RunFolder, plan: Plan) -> None:
        self.versions = Versions(folder)
        self._folder = folder
        self._variables = variables_of(plan.program)
        self._directory = plan.program.directory
        if plan.program.snapshot:
            self._directory = f"{folder.snapshots}/{plan.program.snapshot.name}"

    def agree(self, version_ids: Collection[str]) -> bool:
        """Say whether the scores from these versions can be ranked together."""
        return not version_ids or not differing_parts(map(self._now().code, version_ids))

    def are_current(self, version_ids: Collection[str]) -> bool:
        """Say whether a job that started now could be ranked with these versions' scores."""
        return not version_ids or not any(map(self._now().differences, version_ids))

    def _now(self) -> StageCode:
        return StageCode(self._folder, self.versions, Today(self._directory, self._variables))
