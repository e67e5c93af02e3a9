"""What `accept` records: that the edits so far leave results as they were."""

import time
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path

from ..recorder.gen_sweep_recorder import Recorder, content_hash, masked
from ..records.code import Acceptance, AcceptedEdit, CodeFile
from ..source_code.imports import imported_files, imports_in, reachable
from ..store import files
from ..store.code import read_copy
from .fingerprints import fingerprint
from .stage import Difference, StageCode


def acceptance_of(stage: StageCode, version_ids: Iterable[str]) -> Acceptance | None:
    """Return the record that makes these versions agree with today's, or None if they all do."""
    by_part: dict[str, list[Difference]] = defaultdict(list)
    for version_id in dict.fromkeys(version_ids):
        for difference in stage.differences(version_id):
            by_part[difference.name].append(difference)
    edits = {}
    for name, differences in by_part.items():
        earlier = {difference.then: difference.file for difference in differences}
        new_files = (new for file in earlier.values() if file for new in _brought_in(stage, file))
        edits[name] = AcceptedEdit([*earlier], differences[0].now, [*dict.fromkeys(new_files)])
    if not edits:
        return None
    return Acceptance(time.time(), edits)


def _brought_in(stage: StageCode, file: CodeFile) -> list[CodeFile]:
    """Return the project's files that a module imports today, and did not then.

    After a function has been moved to a new file, an edit there must outdate the old jobs too.
    """
    directory, path = stage.today.directory, stage.today.path(file)
    then, now = read_copy(stage.folder, file.content), stage.today.content(file)
    if not (directory and path and file.name.endswith(".py") and now) or then is None:
        return []
    old_imports = imports_in(then.decode(errors="replace"))
    roots = [Path(directory), Path(path).parent]
    old_files = {old for each in old_imports for old in imported_files(each, Path(path), roots)}
    new_imports = imports_in(now.decode(errors="replace"))
    new_files = {new for each in new_imports for new in imported_files(each, Path(path), roots)}
    recorder = Recorder(stage.folder.path, directory, None, stage.today.secrets)
    found = []
    for module in reachable(sorted(new_files - old_files), Path(directory)).files:
        name = recorder.name(str(module))
        if name:
            content = files.read(str(module))
            recorder.keep(content_hash(content), content)
            meaning = fingerprint(name[0], masked(content, stage.today.secrets))
            found.append(CodeFile(name[0], content_hash(content), meaning, name[1]))
    return found
