"""A hash of what a file means, which no comment, docstring or change of layout alters.

Hosts with different Pythons must agree on it, and stored versions hold it, so it must not change.
"""

import ast
import hashlib
import json
import re
import warnings
from collections.abc import Callable, Iterator, Mapping

_STRING = r"""(?:"{3}.*?"{3}|'{3}.*?'{3}|"(?:\\.|[^"\\])*"|'[^']*')"""
# These comments are orders: to the kernel, to Slurm, and to Hydra.
_DIRECTIVE = re.compile(r"^(?:#!.*|#SBATCH.*|#\s*@package\s.*)", re.MULTILINE)
_STRING_OR_COMMENT = re.compile(rf"({_STRING})|(?<!\S)#[^\n]*", re.DOTALL)
_TOKEN = re.compile(rf"{_STRING}|#[^\n]*|[\w.+-]+|\S", re.DOTALL)


def fingerprint(name: str, content: bytes) -> str:
    """Return a file's fingerprint. For a kind of file that we cannot parse, every byte counts."""
    meaning = content
    reader = _READERS.get(name.rpartition(".")[2].lower())
    if reader:
        try:
            meaning = ascii(reader(content)).encode()
        except (ValueError, SyntaxError, RecursionError, MemoryError):
            meaning = content
    return hashlib.sha256(meaning).hexdigest()[:16]


def variables_fingerprint(variables: Mapping[str, str]) -> str:
    return hashlib.sha256(ascii(sorted(variables.items())).encode()).hexdigest()[:16]


def parse_python(content: bytes) -> ast.Module:
    with warnings.catch_warnings():  # the script's own run has shown them
        warnings.simplefilter("ignore")
        return ast.parse(content)


def _python(content: bytes) -> object:
    # docopt reads its flags and their defaults from a docstring.
    return list(_flattened(parse_python(content), keeps_docstrings=b"docopt" in content))


def _flattened(node: object, keeps_docstrings: bool) -> Iterator[object]:
    """Yield a syntax tree's nodes and values, less the empty fields that newer Pythons add."""
    if isinstance(node, list):
        for item in node:
            if keeps_docstrings or not _does_nothing(item):
                yield from _flattened(item, keeps_docstrings)
    elif isinstance(node, ast.Constant):
        yield repr(node.value)
    elif isinstance(node, ast.AST):
        yield type(node).__name__
        for name, value in ast.iter_fields(node):
            if value is not None and value != [] and name != "ctx":
                yield name
                yield from _flattened(value, keeps_docstrings)
        yield ")"
    else:
        yield node


def _does_nothing(node: object) -> bool:
    is_bare_value = isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)
    return is_bare_value or isinstance(node, ast.Pass)


def _text(content: bytes) -> str:
    return content.decode("utf-8-sig").replace("\r\n", "\n")


def _directives(text: str) -> list[list[str]]:
    return [line.split() for line in _DIRECTIVE.findall(text)]


def _yaml(content: bytes) -> object:
    """Return the parser's events. No alias is expanded, and no tag is run."""
    import yaml  # slow to import

    text = _text(content)
    resolver = yaml.resolver.Resolver()
    meaning: list[object] = [_directives(text)]
    try:
        for event in yaml.parse(text, Loader=yaml.BaseLoader):
            meaning += [type(event).__name__, getattr(event, "anchor", 0), getattr(event, "tag", 0)]
            if isinstance(event, yaml.ScalarEvent):
                kind = resolver.resolve(yaml.ScalarNode, event.value, (True, False))  # type: ignore[no-untyped-call]
                # Quotes matter only around what could otherwise be read as more than text.
                is_only_text = kind.endswith(":str") and not re.match(r"[-+.\d]", event.value)
                meaning += [event.value, is_only_text or bool(event.style)]
    except yaml.YAMLError as error:
        raise ValueError from error
    return meaning


def _json(content: bytes) -> object:
    return json.loads(content)


def _tokens(content: bytes) -> object:
    """Return the words of a file, such as TOML or gin, in which spaces only separate words."""
    return [token for token in _TOKEN.findall(_text(content)) if not token.startswith("#")]


def _script(content: bytes) -> object:
    """Return the lines of a script whose comments start with #."""
    text = _text(content)
    bare = _STRING_OR_COMMENT.sub(lambda match: match[1] or "", text)
    return _directives(text), [line.strip() for line in bare.split("\n") if line.strip()]


def _ini(content: bytes) -> object:
    """Return the lines of a file in which only a whole line can be a comment."""
    lines = (line.rstrip() for line in _text(content).split("\n"))
    kept = (line for line in lines if line and not line.lstrip().startswith(("#", ";")))
    return [re.sub(r"\s*=\s*", "=", line, count=1) for line in kept]


_READERS: dict[str, Callable[[bytes], object]] = {
    "py": _python,
    "json": _json,
    **dict.fromkeys(("yaml", "yml"), _yaml),
    **dict.fromkeys(("toml", "gin"), _tokens),
    **dict.fromkeys(("sh", "bash", "r"), _script),
    **dict.fromkeys(("ini", "cfg"), _ini),
}
