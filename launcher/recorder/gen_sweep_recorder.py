"""Recording which files of code a job uses, and their contents at the moment that it uses them.

Each file is copied once into the run folder, under a hash of its contents. A line in the attempt's
list names it. The worker uses the same class for the files that a job's command names.
"""

from __future__ import annotations

import contextlib
import hashlib
import os
import sys

TYPE_CHECKING = False  # `typing` would add milliseconds to every start of Python
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

LIST_VARIABLE = "GEN_SWEEP_CODE_LIST"
PROJECT_VARIABLE = "GEN_SWEEP_PROJECT_DIR"
SNAPSHOT_VARIABLE = "GEN_SWEEP_CODE_DIR"
MASKED_VARIABLE = "GEN_SWEEP_MASKED"
"""This names the variables whose values must be in no stored copy."""

CONFIG_ENDINGS = (
    *(".yaml", ".yml", ".json", ".jsonc", ".json5", ".jsonnet", ".toml", ".gin", ".cfg", ".ini"),
    *(".conf", ".xml", ".urdf"),
)
SCRIPT_ENDINGS = (".py", ".sh", ".bash", ".jl", ".R", ".r", ".lua", ".js", ".pl", ".rb", ".m")
LARGEST_COPY = 2**20
"""A larger config file is data. A larger program is hashed, and not copied."""
BUNDLED = "gen_sweep/algorithms"
OUR_FILES = ("params.json", ".wandb-config.yaml", ".pulled")
"""The launcher puts these in a job's folder, beside the logs."""

_LAUNCHER = os.path.dirname(os.path.dirname(os.path.abspath(__file__)))
BUNDLED_FOLDER = os.path.join(os.path.dirname(_LAUNCHER), "algorithms")
_NOT_THE_USERS = {"site-packages", "dist-packages", "conda-meta", "node_modules", "__pycache__"}
_DATA_WORDS = {"data", "dataset", "datasets", "output", "outputs", "results", "logs", "cache"}
_SECRET_WORDS = {"secret", "secrets", "credential", "credentials", "password", "passwords"}
_SECRET_CONFIG_WORDS = {"token", "tokens", "apikey", "key", "keys", "auth", "kaggle"}


def content_hash(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:16]


def masked(content: bytes, secrets: dict[str, str]) -> bytes:
    """Return a file's contents with each variable's name in place of its secret value."""
    for name, value in secrets.items():
        content = content.replace(os.fsencode(value), os.fsencode(f"<{name}>"))
    return content


def words_of(name: str) -> set[str]:
    """Return the words of a file's or a flag's name, in lower case."""
    return set(name.lower().replace("-", " ").replace("_", " ").replace(".", " ").split())


def is_secret(path: str) -> bool:
    """Say whether a file's name suggests that it holds keys or passwords."""
    stem, ending = os.path.splitext(os.path.basename(path))
    if ending in SCRIPT_ENDINGS:  # `secret_santa_env.py` is code
        return stem.lower() in _SECRET_WORDS
    words = words_of(stem)
    is_only_keys = bool(words & _SECRET_CONFIG_WORDS) and words <= {*_SECRET_CONFIG_WORDS, "api"}
    # `secret_room.yaml` is a config, and `db_secret.yaml` and `secrets.prod.yaml` are not.
    is_named_so = bool(words & _SECRET_WORDS - {"secret"}) or stem.lower().endswith("secret")
    return is_only_keys or is_named_so


def is_data(path: str) -> bool:
    """Say whether a JSON file is named as data or output, and lies in no folder of configs."""
    if not path.endswith(".json"):
        return False
    names = path[: -len(".json")].lower().split("/")
    return not is_among_configs(path) and any(name in _DATA_WORDS for name in names)


def is_among_configs(path: str) -> bool:
    return "conf" in path.lower() or "cfg" in path.lower()


def _below(path: str, folders: list[str]) -> str | None:
    """Return the path from the first of these folders that holds it, or None if none does."""
    for folder in folders:
        if path.startswith(folder + "/"):
            return path[len(folder) + 1 :]
    return None


def _spellings(folder: str | None) -> list[str]:
    if not folder:
        return []
    return [folder, os.path.realpath(folder)]


class Recorder:
    """This adds files to one attempt's list. A line has a kind, a hash, a name and a place."""

    def __init__(
        self, run_folder: str, project: str, snapshot: str | None, secrets: dict[str, str]
    ) -> None:
        self._secrets = secrets
        self._copies = f"{run_folder}/code/files"
        self._project = _spellings(project)
        self._snapshot = _spellings(snapshot)
        self._foreign = _spellings(f"{project}/runs") + _spellings(os.path.dirname(run_folder))
        self._foreign += [_LAUNCHER, os.path.dirname(os.__file__), "/etc", "/proc", "/sys"]
        for prefix in {sys.prefix, sys.base_prefix, "/usr", "/usr/local"}:
            self._foreign += [f"{prefix}/{name}" for name in ("bin", "lib", "share", "etc")]

    def name(self, path: str) -> tuple[str, str] | None:
        """Return a file's name and place, or None if it is a library's, an output or a secret.

        A file of the project is named by its path there, and has no place. A module elsewhere is
        named as it is imported, which is the same on every host. Its place is the folder above.
        """
        path = os.path.abspath(path)
        if is_secret(path):
            return None
        name = None
        if _below(path, self._snapshot):
            path = os.path.realpath(path)  # a snapshot has links to what it did not copy
            name = _below(path, self._snapshot)
        if name is None:
            if f"/{BUNDLED}/" in path:
                place, _, rest = path.partition(f"/{BUNDLED}/")
                return f"{BUNDLED}/{rest}", place
            if _below(path, self._foreign) or _NOT_THE_USERS.intersection(path.split("/")):
                return None
            name = _below(path, self._project)
        if name is None and path.endswith(CONFIG_ENDINGS):
            return _name_config_outside(path, self._project[0])
        if name is None:
            return _name_outside(path)
        if "/." in f"/{name}" or is_data(name):
            return None
        return name, ""

    def line(self, kind: str, path: str) -> bytes:
        """Keep a copy of a file, and return the line that lists it. That is empty for no code."""
        name = self.name(path)
        if name is None or not os.path.isfile(path):
            return b""
        if path.lower().endswith(CONFIG_ENDINGS) and os.path.getsize(path) > LARGEST_COPY:
            return b""
        with open(path, "rb") as file:
            content = file.read()
        digest = content_hash(content)
        if len(content) <= LARGEST_COPY:
            self.keep(digest, content)
        return make_line(kind, digest, *name)

    def keep(self, digest: str, content: bytes) -> None:
        """Store a copy that only its owner can read, since its source may be private."""
        path = f"{self._copies}/{digest}"
        if os.path.exists(path):
            return
        # Never the run folder itself, which may have been deleted.
        for folder, mode in ((os.path.dirname(self._copies), 0o777), (self._copies, 0o700)):
            with contextlib.suppress(FileExistsError):
                os.mkdir(folder, mode)
        temporary = f"{self._copies}/.{os.urandom(8).hex()}.tmp"
        with contextlib.suppress(OSError):  # the hash alone still tells versions apart
            with open(os.open(temporary, os.O_WRONLY | os.O_CREAT, 0o600), "wb") as file:
                file.write(masked(content, self._secrets))
            os.replace(temporary, path)


def _name_config_outside(path: str, project: str) -> tuple[str, str] | None:
    """Name a config file outside the project by its path from there, as in ../conf/a.yaml."""
    name = os.path.relpath(path, project)
    is_hidden = any(part.startswith(".") and part != ".." for part in name.split("/"))
    if is_hidden or is_data(name):
        return None
    return name, project


def _name_outside(path: str) -> tuple[str, str] | None:
    """Name a file outside the project, such as one of an editable install or a bundled trainer."""
    if "/.cache/" in path or "/torchinductor_" in path:  # these are generated
        return None
    rest = _below(path, [BUNDLED_FOLDER])
    if rest:
        return f"{BUNDLED}/{rest}", os.path.dirname(BUNDLED_FOLDER)
    top = os.path.dirname(path)
    while os.path.isfile(f"{os.path.dirname(top)}/__init__.py") and top != "/":
        top = os.path.dirname(top)
    place = os.path.dirname(top)
    return os.path.relpath(path, place), place


def make_line(kind: str, digest: str = "", name: str = "", place: str = "") -> bytes:
    """Return one entry of a list. A path may hold any character but NUL."""
    return os.fsencode(f"{kind}\0{digest}\0{name}\0{place}\0\n")


def append(path: str, lines: bytes) -> None:
    """Add to a list in one write, so that a job's processes cannot cut into each other's lines."""
    if lines:
        descriptor = os.open(path, os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o666)
        try:
            os.write(descriptor, lines)
        finally:
            os.close(descriptor)


class _Listener:
    """This hears Python's audit events (PEP 578), and records those that use code."""

    def __init__(self, list_path: str, project: str, snapshot: str | None) -> None:
        run_folder = os.path.dirname(os.path.dirname(list_path))
        self._list_path = list_path
        names = os.environ.get(MASKED_VARIABLE, "").split()
        secrets = {name: os.environ[name] for name in names if os.environ.get(name)}
        self._recorder = Recorder(run_folder, project, snapshot, secrets)
        self._seen: set[str] = set()
        self._being_copied = ""
        self._last_source = ""
        self._has_told_python = False
        self._written_here: set[str] = set()
        self._run_folders: list[str] = []
        if not list_path.endswith(".1.used"):  # a first attempt has nothing to resume from
            self._run_folders = _spellings(run_folder)
        self.handlers: dict[str, Callable[..., object]] = {
            "exec": self._on_exec,
            "compile": self._on_compile,
            "import": self._on_import,
            "open": self._on_open,
            "os.rename": self._on_rename,
            "shutil.copyfile": self._on_copy,
            "subprocess.Popen": self._on_spawn,
            "ctypes.dlopen": self._use,
        }

    def _on_exec(self, code: Any) -> None:
        path = code.co_filename
        if not path.startswith("<") and self._use(path) and not self._has_told_python:
            self._has_told_python = True
            given = os.environ.get("PYTHONPATH", "").split(os.pathsep)
            folders = [each for each in sys.path if each.endswith("-packages") or each in given]
            version = sys.version.split()[0]
            append(self._list_path, make_line("python", version, os.pathsep.join(folders)))

    def _on_compile(self, source: Any, _filename: Any) -> None:
        """Notice `exec(open("settings.py").read())`, whose code has no file's name."""
        path = self._last_source
        if path and isinstance(source, bytes):
            with open(path, "rb") as file:
                is_that_file = file.read().split() == source.split()
            self._last_source = ""
            if is_that_file:
                self._use(path)

    def _on_import(self, _module: str, filename: str | None, *_: Any) -> None:
        if filename:  # only a compiled extension has one
            self._use(filename)

    def _on_open(self, file: Any, _mode: Any, flags: int) -> None:
        if isinstance(file, int):
            return
        path = os.fsdecode(file)
        if self._run_folders:
            self._notice_resuming(path, flags)
        if not path.lower().endswith((".py", *CONFIG_ENDINGS)):
            return
        if flags & os.O_ACCMODE != os.O_RDONLY:
            self._note_output(path)
        elif path == self._being_copied:  # loggers save a copy of the whole project
            self._being_copied = ""
        elif path.endswith(".py"):  # to read a module is not to run it
            self._last_source = path
        else:
            name = self._recorder.name(path)
            # Outside the project, most JSON and XML files describe a dataset.
            may_be_data = path.endswith((".json", ".xml")) and not is_among_configs(path)
            if name and not (name[1] and may_be_data):
                self._use(path, os.stat(path).st_mtime_ns)  # a job may read it again after an edit

    def _on_rename(self, _source: Any, target: Any, *_: Any) -> None:
        path = os.fsdecode(target)
        if path.lower().endswith((".py", *CONFIG_ENDINGS)):
            self._note_output(path)

    def _on_copy(self, source: Any, _target: Any) -> None:
        self._being_copied = os.fsdecode(source)

    def _on_spawn(self, _program: Any, arguments: Any, folder: Any, _variables: Any) -> None:
        """Record a child's script, since the child may be no Python, or lose our variables."""
        program = os.path.basename(os.fsdecode(arguments[0]))
        if program in ("git", "cp", "rsync", "tar", "zip"):  # these only handle files
            return
        for argument in arguments:
            for word in os.fsdecode(argument).split():
                if word.endswith(SCRIPT_ENDINGS):
                    self._use(os.path.join(os.fsdecode(folder or ""), word))

    def _use(self, file: Any, modified: int = 0) -> bool:
        """Record a file the first time that this process uses it. Return whether that was now."""
        path = os.path.abspath(os.fsdecode(file))
        if f"{modified} {path}" in self._seen:
            return False
        self._seen.add(f"{modified} {path}")
        line = self._recorder.line("used", path)
        append(self._list_path, line)
        return bool(line)

    def _note_output(self, path: str) -> None:
        name = self._recorder.name(path)
        if name and f"wrote {path}" not in self._seen:
            self._seen.add(f"wrote {path}")
            append(self._list_path, make_line("wrote", "", *name))

    def _notice_resuming(self, path: str, flags: int) -> None:
        """Note a job that reads a file in its folder, unless this process has just made that."""
        inside = _below(os.path.abspath(path), self._run_folders)
        if inside is None or inside in self._written_here:
            return
        job_id, _, name = inside.partition("/")
        if flags & os.O_TRUNC:
            self._written_here.add(inside)
            return
        if flags & os.O_ACCMODE == os.O_WRONLY or job_id in self._seen or name in OUR_FILES:
            return
        if os.path.isfile(path) and os.path.getsize(path):
            self._seen.add(job_id)
            append(self._list_path, make_line("resumed", "", job_id))


def start() -> None:
    """Record what this process uses from now on, if it belongs to a job."""
    if LIST_VARIABLE not in os.environ or PROJECT_VARIABLE not in os.environ:
        return
    listener = _Listener(
        os.environ[LIST_VARIABLE], os.environ[PROJECT_VARIABLE], os.environ.get(SNAPSHOT_VARIABLE)
    )
    handlers = listener.handlers

    def hook(event: str, arguments: tuple[Any, ...]) -> None:
        if event in handlers:
            try:  # noqa: SIM105, since at exit `contextlib` may already be gone
                handlers[event](*arguments)
            except Exception:  # whatever goes wrong here must not reach the script
                pass

    sys.addaudithook(hook)
