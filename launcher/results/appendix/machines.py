"""The appendix's account of the hardware that a stage ran on, and of the versions that it used."""

import itertools
import re
from collections import Counter
from collections.abc import Collection, Sequence

from ...records.code import Setup
from ...store.code import read_copy, read_setup, read_version
from ...store.folder import RunFolder
from ...text import count
from .document import Block
from .work import Work

# These decide results although a project may never import them by their own names.
_MAIN_PACKAGES = (
    *("torch", "jax", "jaxlib", "flax", "optax", "tensorflow", "numpy", "gym", "gymnasium"),
    *("mujoco", "mujoco_py", "dm_control", "ale_py", "envpool", "brax", "pybullet", "box2d"),
    *("pettingzoo", "d4rl", "minari", "stable_baselines3", "transformers"),
)
_IMPORT = re.compile(rb"^[ \t]*(?:import|from)[ \t]+([A-Za-z_][A-Za-z0-9_]*)", re.MULTILINE)
_COMMIT = re.compile(r"[+.](g|git)?(?=[0-9]*[a-f])[0-9a-f]{7,40}\b.*")
_NOT_RECORDED = "not recorded"


def machine_blocks(
    folder: RunFolder, work: Sequence[Work], versions: Collection[str]
) -> list[Block]:
    """Return the hardware of all the work, and the software of the reported runs.

    `versions` has the ids of the code that those ran.
    """
    work = [each for each in work if each.span.process or each.span.setup]
    ids = {each.span.setup for each in work}
    setups = {setup_id: read_setup(folder, setup_id) for setup_id in ids if setup_id}
    recorded = [(each, setup) for each in work if (setup := setups.get(each.span.setup or ""))]
    unknown = {each.job for each in work} - {each.job for each, _ in recorded}
    gap = ""
    if unknown:
        gap = f"The hardware and versions of {count(len(unknown), 'job')} were not recorded."
    if not recorded:
        return [Block("Hardware and versions", gap)] if gap else []
    blocks = [_hardware([(each.job, setup) for each, setup in recorded], gap)]
    of_runs = [(each.job, setup) for each, setup in recorded if each.is_of_run]
    if of_runs:
        blocks.append(_software(of_runs, _imported(folder, versions)))
    return blocks


def _hardware(used: Sequence[tuple[str, Setup]], gap: str) -> Block:
    runs = Counter(kind for _, kind in {(job, _machine(setup)) for job, setup in used})
    rows = [[*kind, f"{runs[kind]:,}"] for kind in sorted(runs, key=lambda k: (-runs[k], k))]
    text = f"The CPU and memory are the whole machine's, and the GPUs are one job's. {gap}"
    return Block("Hardware", text.strip(), ["CPU", "Memory", "GPUs", "Jobs"], rows)


def _machine(setup: Setup) -> tuple[str, str, str]:
    cpu = setup.cpu or _NOT_RECORDED
    if setup.cpu_threads:
        cpu += f", {count(setup.cpu_threads, 'thread')}"
    cards = Counter(itertools.zip_longest(setup.gpus, setup.gpu_memory_mb))
    gpus = []
    for (name, memory_mb), number in cards.items():
        gpus.append(
            f"{number} x {name} ({_gibibytes(memory_mb)})" if memory_mb else f"{number} x {name}"
        )
    return cpu, _gibibytes(setup.memory_mb), ", ".join(gpus) or "none"


def _gibibytes(mebibytes: int | None) -> str:
    if mebibytes is None:
        return _NOT_RECORDED
    return f"{round(mebibytes / 1024):,} GiB"


def _software(used: Sequence[tuple[str, Setup]], imported: Collection[str]) -> Block:
    by_run = [(job, _versions(setup, imported)) for job, setup in used if setup.python]
    if not by_run:
        return Block("Versions", "None were recorded, since no Python program could be watched.")
    rows = []
    sentences = ["These were recorded at each launch."]
    for name in sorted({name for _, versions in by_run for name in versions}):
        pairs = {(job, versions.get(name, "not installed")) for job, versions in by_run}
        runs = Counter(version for _, version in pairs)
        texts = sorted(runs)
        if len(runs) > 1:
            texts = [f"{version} ({count(runs[version], 'run')})" for version in texts]
            sentences.append("They were not the same for all runs.")
        rows.append([name, ", ".join(texts)])
    unwatched = {job for job, _ in used} - {job for job, _ in by_run}
    if unwatched:
        sentences.append(f"They were not recorded for {count(len(unwatched), 'run')}.")
    return Block("Versions", " ".join(dict.fromkeys(sentences)), ["Package", "Version"], rows)


def _versions(setup: Setup, imported: Collection[str]) -> dict[str, str]:
    """Return the versions worth listing, without any commit, which would lead to a repository."""
    versions = {"Python": setup.python or ""}
    for package, version in setup.packages.items():
        name = package.lower()
        if name in _MAIN_PACKAGES or name in imported:
            versions[name] = _COMMIT.sub("", version)
    return versions


def _imported(folder: RunFolder, version_ids: Collection[str]) -> set[str]:
    """Return the top-level names that the recorded Python files import."""
    versions = filter(None, (read_version(folder, version_id) for version_id in version_ids))
    contents = {file.content for v in versions for file in v.files if file.name.endswith(".py")}
    sources = (read_copy(folder, content) or b"" for content in contents)
    return {name.decode().lower() for source in sources for name in _IMPORT.findall(source)}
