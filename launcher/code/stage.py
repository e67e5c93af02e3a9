"""One run folder's versions of the code, beside today's."""

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from ..records.code import ENV, Acceptance, CodeFile, Version
from ..store.code import read_acceptances
from ..store.folder import RunFolder
from .agreement import Accepted, Code, Part
from .fingerprints import variables_fingerprint
from .today import Today
from .usage import Versions


class Difference(NamedTuple):
    """A part of one version that is not as it is today, and has not been accepted."""

    name: str
    then: str
    now: str
    file: CodeFile | None
    """This is None for the `env`."""


class StageCode:
    """This compares versions as the folder's acceptances say, and each version only once."""

    def __init__(self, folder: RunFolder, versions: Versions, today: Today) -> None:
        self.folder = folder
        self.versions = versions
        self.today = today
        self._acceptances = read_acceptances(folder)
        self._accepted = Accepted(self._acceptances)
        self._differences: dict[str, list[Difference]] = {}

    def code(self, version_id: str) -> Code:
        """Return a version's parts. Contents that were accepted as the same look the same."""
        version = self.versions.get(version_id)
        if version is None:
            return {}
        parts = defaultdict(set)
        parts[ENV].add(variables_fingerprint(version.variables))
        for file in self._files(version):
            parts[file.part].add(file.fingerprint)
        return {
            Part(self.folder.name, name): frozenset(
                self._accepted.canonical(name, fingerprint) for fingerprint in fingerprints
            )
            for name, fingerprints in parts.items()
        }

    def differences(self, version_id: str) -> list[Difference]:
        """Return what makes a version outdated. For one that is not, the list is empty."""
        if version_id not in self._differences:
            canonical = self._accepted.canonical
            self._differences[version_id] = [
                each
                for each in self._beside_today(version_id)
                if canonical(each.name, each.then) != canonical(each.name, each.now)
            ]
        return self._differences[version_id]

    def acceptances_of(self, version_id: str) -> list[Acceptance]:
        """Return the acceptances that have covered an edit to one of a version's parts."""
        version = self.versions.get(version_id)
        if version is None:
            return []
        parts = {file.part: file.fingerprint for file in map(self.today.followed, version.files)}
        parts[ENV] = variables_fingerprint(version.variables)
        return [
            acceptance
            for acceptance in self._acceptances
            if any(parts.get(name) in edit.earlier for name, edit in acceptance.edits.items())
        ]

    def changed_variables(self, version_id: str) -> list[str]:
        """Return the variables that have been added, removed or changed since a version."""
        version = self.versions.get(version_id)
        if version is None or self.today.variables is None:
            return []
        return sorted(
            {name for name, _ in version.variables.items() ^ self.today.variables.items()}
        )

    def _beside_today(self, version_id: str) -> Iterator[Difference]:
        version = self.versions.get(version_id)
        if version is None:
            return
        for file in self._files(version):
            now = self.today.fingerprint(file)
            if now is not None:
                yield Difference(file.part, file.fingerprint, now, file)
        if self.today.variables is not None:
            then = variables_fingerprint(version.variables)
            yield Difference(ENV, then, variables_fingerprint(self.today.variables), None)

    def _files(self, version: Version) -> list[CodeFile]:
        """Return a version's files, with those into which accepted edits have moved its code."""
        files = list(map(self.today.followed, version.files))
        newest = {file.part: file.fingerprint for file in files}
        for acceptance in self._acceptances:
            for name, edit in acceptance.edits.items():
                if newest.get(name) in edit.earlier:
                    newest[name] = edit.newest
                    brought_in = map(self.today.followed, edit.brought_in)
                    added = [file for file in brought_in if file.part not in newest]
                    newest |= {file.part: file.fingerprint for file in added}
                    files += added
        return files
