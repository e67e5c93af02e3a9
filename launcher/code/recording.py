"""The worker's part in recording an attempt's code: before its process starts, and after."""

import bisect
import contextlib
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from ..recorder import gen_sweep_recorder as recorder
from ..records.attempts import Outcome
from ..records.code import GpuModel, Setup
from ..records.plans import Plan
from ..source_code.named import likely_files, named_by_scripts, named_files
from ..state.inputs import Assignment
from ..store import files
from ..store.attempts import Attempt
from ..store.code import write_setup
from ..store.folder import RunFolder
from ..store.job_folders import is_ours, modified_files
from ..store.processes import this_host
from .usage import Entry, Usage, Versions
from .variables import secrets_in, variables_of

_RECORDER_FOLDER = os.path.dirname(recorder.__file__)
# Libraries read these without Python's `open`, so the recorder would not see a job resume.
_READ_UNSEEN = (".h5", ".hdf5", ".safetensors", ".index", ".keras", ".db", ".sqlite", ".ocdbt")


class Recording:
    """This records the code of each process that one worker starts for one plan."""

    def __init__(self, folder: RunFolder, plan: Plan) -> None:
        self._folder = folder
        self._program = plan.program
        self._snapshot = None
        if plan.program.snapshot:
            self._snapshot = f"{folder.snapshots}/{plan.program.snapshot.name}"
        self._secrets = secrets_in(os.environ)  # a plan never has any
        directory = plan.program.directory
        self._recorder = recorder.Recorder(folder.path, directory, self._snapshot, self._secrets)
        self._variables = variables_of(plan.program)
        self._versions = Versions(folder)
        self._lines: dict[tuple[str, str], tuple[object, bytes]] = {}
        self._setups: dict[object, str] = {}
        self._is_watched = False
        """The last job's Python recorded its own files, so there is no need to guess at them."""

    def begin(
        self, assignments: Sequence[Assignment], argv: Sequence[str], env: Mapping[str, str]
    ) -> dict[str, str]:
        """Start the list of a pack's process, and return the variables that let it add to that."""
        lines = [
            recorder.make_line("variable", value, name) for name, value in self._variables.items()
        ]
        lines += self._file_lines(assignments, argv)
        for assignment in assignments:
            lines += self._earlier_lines(assignment)
        first, *others = (assignment.attempt.usage_path for assignment in assignments)
        if others:  # the jobs of a pack share one list
            files.replace(first, [])
            for other in others:
                with contextlib.suppress(FileExistsError):
                    os.link(first, other)
        recorder.append(first, b"".join(lines))
        paths = [path for path in env.get("PYTHONPATH", "").split(os.pathsep) if path]
        return {
            recorder.LIST_VARIABLE: first,
            recorder.MASKED_VARIABLE: " ".join(self._secrets),
            recorder.PROJECT_VARIABLE: self._program.directory,
            "PYTHONPATH": os.pathsep.join(dict.fromkeys([_RECORDER_FOLDER, *paths])),
        }

    def with_code(
        self, assignment: Assignment, outcome: Outcome, gpus: Sequence[GpuModel]
    ) -> Outcome:
        """Return the outcome with the attempt's code and setup, once both have been stored."""
        usage = Usage(assignment.attempt)
        code = self._versions.of_usage(usage, assignment.job.id)
        self._versions.store(code)
        self._is_watched = usage.python is not None
        key = usage.python, *gpus
        if key not in self._setups:
            self._setups[key] = write_setup(self._folder, _setup(usage.python, gpus))
        return replace(outcome, code=code, setup=self._setups[key])

    def _file_lines(self, assignments: Sequence[Assignment], argv: Sequence[str]) -> list[bytes]:
        directory = self._program.directory
        words = [*argv, *(word for other in assignments[1:] for word in other.inputs.job.arguments)]
        command_length = len(argv) - len(assignments[0].inputs.job.arguments)
        named = list(dict.fromkeys(named_files(words, command_length, directory)))
        if not named:
            return []
        lines = [self._line("named", path) for path in named]
        with contextlib.suppress(OSError):
            root = self._snapshot or directory
            further = named_by_scripts(named, root)
            scripts = [path for path in (*named, *further) if path.endswith(".py")]
            lines += [self._line("named", path) for path in further if path not in scripts]
            if scripts and not self._is_watched:
                likely = likely_files([*named, *further], argv[:command_length], root)
                lines += [self._line("likely", path) for path in likely]
        return lines

    def _line(self, kind: str, path: str) -> bytes:
        """Return a file's line. A large program is read again only if it has been touched."""
        try:
            status = os.stat(path)
            stamp = status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns
            known = self._lines.get((kind, path))
            if known is None or known[0] != stamp or status.st_size < recorder.LARGEST_COPY:
                self._lines[kind, path] = stamp, self._recorder.line(kind, path)
        except OSError:  # the job will say so itself
            return b""
        return self._lines[kind, path][1]

    def _earlier_lines(self, assignment: Assignment) -> Iterator[bytes]:
        """Yield a line for each version that wrote what is now in the job's folder."""
        job_id = assignment.job.id
        if assignment.attempt.number == 1:
            return
        left = modified_files(self._folder.job_dir(job_id))
        times = sorted(time for name, time in left.items() if not is_ours(name))
        for earlier in assignment.attempt.earlier():
            claim = earlier.read_claim()
            if claim and claim.started_from:
                place, upstream_id, number = claim.started_from
                if Attempt(self._folder.beside(place), upstream_id, number).is_void():
                    return  # the folder is a new copy, whose files only seem to be that attempt's
            if claim is None or not times or times[-1] < claim.first_file_time:
                continue
            del times[bisect.bisect_left(times, claim.first_file_time) :]
            code = self._versions.of_attempt(earlier, job_id)
            self._versions.store(code)
            yield from (recorder.make_line("earlier", version, job_id) for version in code)
        if any(name.endswith(_READ_UNSEEN) for name in left):
            yield recorder.make_line("resumed", "", job_id)


def _setup(python: Entry | None, gpus: Sequence[GpuModel]) -> Setup:
    return Setup(
        host=this_host(),
        python=python.value if python else None,
        packages=_packages(python) if python else {},
        gpus=[gpu.name for gpu in gpus],
        gpu_memory_mb=[gpu.memory_mb for gpu in gpus],
        cpu=_cpu_model(),
        cpu_threads=os.cpu_count(),
        memory_mb=os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") >> 20,
    )


def _cpu_model() -> str:
    """Return the processor's model, or its architecture where Linux gives no model, as on ARM."""
    # Only the first entry is read, since the kernel takes a while over each processor.
    with contextlib.suppress(OSError), open("/proc/cpuinfo", errors="replace") as file:
        found = re.search(r"^model name\s*:(.+)", file.read(1024), re.MULTILINE)
        if found:
            return " ".join(found[1].split())
    return os.uname().machine


def _packages(python: Entry) -> dict[str, str]:
    packages: dict[str, str] = {}
    for folder in filter(os.path.isdir, python.name.split(os.pathsep)):
        for name in files.names(folder):
            stem, _, ending = name.rpartition(".")
            if ending in ("dist-info", "egg-info") and "-" in stem:
                package, version = stem.split("-")[:2]
                packages.setdefault(package, version)
    return dict(sorted(packages.items()))
