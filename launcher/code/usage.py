"""From the list that an attempt's worker and processes have written, to a version of the code."""

import hashlib
import os
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from ..records.code import CodeFile, Version
from ..store import files
from ..store.attempts import Attempt
from ..store.code import read_copy, read_version, write_version
from ..store.folder import RunFolder
from .fingerprints import fingerprint


class Entry(NamedTuple):
    """One line of a list. Its kind says what the other fields hold."""

    kind: str
    value: str
    name: str
    place: str


class Usage:
    """What an attempt's list says so far.

    The worker lists the files that are `named` or `likely`, each `variable`, and the `earlier`
    versions whose output is in a job's folder. The job's Python adds the files that it `used` or
    `wrote`, which `python` it is, and whether a job `resumed`.
    """

    def __init__(self, attempt: Attempt) -> None:
        self._entries: dict[str, list[Entry]] = defaultdict(list)
        try:
            text = os.fsdecode(files.read(attempt.usage_path))
        except FileNotFoundError:
            text = ""
        self.exists = bool(text)
        for line in dict.fromkeys(text.split("\0\n")[:-1]):  # the last may be half written
            fields = line.split("\0")
            if len(fields) == len(Entry._fields):
                self._entries[fields[0]].append(Entry(*fields))

    @property
    def python(self) -> Entry | None:
        """This has the version of the Python that ran the project's code, and its libraries."""
        return next(iter(self._entries["python"]), None)

    @property
    def variables(self) -> dict[str, str]:
        return {entry.name: entry.value for entry in self._entries["variable"]}

    def files(self) -> list[Entry]:
        """Return the files that count. One that was read twice, across an edit, is there twice."""
        used = self._entries["used"]
        assumed = list(self._entries["named"])
        if not self.python:  # or else we know which files it has really used
            assumed += self._entries["likely"]
        known = {entry[2:] for entry in used}
        outputs = {entry[2:] for entry in self._entries["wrote"]}
        entries = [*used, *(entry for entry in assumed if entry[2:] not in known)]
        unique = {entry._replace(kind="") for entry in entries if entry[2:] not in outputs}
        return sorted(unique, key=lambda entry: (entry.name, entry))

    def earlier_versions(self, job_id: str) -> Iterator[str]:
        """Yield the versions whose output this job went on from."""
        has_read_it = any(entry.name == job_id for entry in self._entries["resumed"])
        if has_read_it or not self.python:  # a program that we cannot watch may have read it
            yield from (entry.value for entry in self._entries["earlier"] if entry.name == job_id)


class Versions:
    """The versions of one run folder's code, by their ids. Each is read or worked out once."""

    def __init__(self, folder: RunFolder) -> None:
        self._folder = folder
        self._versions: dict[str, Version | None] = {}
        self._stored: set[str] = set()
        self._fingerprints: dict[tuple[str, str], str] = {}

    def get(self, version_id: str) -> Version | None:
        """Return a version, or None if its record has been lost."""
        if self._versions.get(version_id) is None:
            self._versions[version_id] = read_version(self._folder, version_id)
        return self._versions[version_id]

    def of_usage(self, usage: Usage, job_id: str) -> tuple[str, ...]:
        """Return the ids of the versions that a job's result rests on, ending with the list's."""
        entries, variables = usage.files(), usage.variables
        contents = entries, sorted(variables.items())
        version_id = hashlib.sha256(ascii(contents).encode()).hexdigest()[:16]
        if self.get(version_id) is None:
            self._versions[version_id] = Version(list(map(self._file, entries)), variables)
        earlier = (other for other in usage.earlier_versions(job_id) if other != version_id)
        return (*dict.fromkeys(earlier), version_id)

    def of_attempt(self, attempt: Attempt, job_id: str) -> tuple[str, ...]:
        """Return the ids of an attempt's versions, even if it is running or was lost."""
        usage = Usage(attempt)  # first, because the list is removed once there is an outcome
        outcome = attempt.read_outcome()
        if outcome:
            return outcome.code
        if not usage.exists:
            return ()
        return self.of_usage(usage, job_id)

    def store(self, version_ids: tuple[str, ...]) -> None:
        """Write these versions to the run folder. Do so before any record names them."""
        for version_id in set(version_ids) - self._stored:
            version = self.get(version_id)
            if version:
                write_version(self._folder, version_id, version)
                self._stored.add(version_id)

    def _file(self, entry: Entry) -> CodeFile:
        key = entry.name, entry.value
        if key not in self._fingerprints:
            content = read_copy(self._folder, entry.value)
            self._fingerprints[key] = entry.value
            if content is not None:
                self._fingerprints[key] = fingerprint(entry.name, content)
        return CodeFile(entry.name, entry.value, self._fingerprints[key], entry.place)
