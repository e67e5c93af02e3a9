"""Replacing all that names a study's authors, and checking afterwards that none of it remains."""

import re
from collections.abc import Collection, Iterator

from ...errors import SweepError
from ...parameters.rewriting import Rewriter
from ...parameters.secrets import Secrets
from .identities import Identities
from .paths import HiddenPaths

# These are users, hosts, partitions or values on many machines, or are common in RL code. They name
# nobody, so they are replaced only where they stand as a name, as in `user=root` or `root@gpu1`.
_ORDINARY_WORDS = """
root ubuntu debian admin user users guest test tests runner jovyan vscode docker ec2-user localhost
local home work project path host node server worker master main login head lab dev cluster default
gpu gpus cpu cuda batch normal debug short long high low standard general compute shared all any
true false none null yes off auto base online offline disabled dryrun egl osmesa glfw dummy error
warning info python pytorch adam max ray mark will agent data train eval model seed task done value
"""
_ORDINARY = frozenset(_ORDINARY_WORDS.split())
_SHORTEST_NAME = 3
_SHORTEST_VALUE = 5
_SHORTEST_WITHIN_WORDS = 8
_SHORT_COMMIT = 7

_NAMING_KEY = r"(?:entity|account|user_?name|author|e?mail|host_?name)"
_KEY = rf"(?:{_NAMING_KEY}|user|host|partition|qos|reservation|nodelist)"
_IS_NAMING_KEY = re.compile(rf"(?:.*[_.-])?{_NAMING_KEY}", re.IGNORECASE)
_IS_KEY = re.compile(rf"(?:.*[_.-])?{_KEY}", re.IGNORECASE)
_AS_NAME = re.compile(
    rf"(?:{_KEY}['\"]?(?:=|: ?)['\"]|--{_KEY}[= ]|^[ \t]*{_KEY}: |(?<![\w.])~(?=\w+/))([\w.-]+)"
    r"|(?<![\w.-])([\w.-]+)@(?=([\w.-]+))",
    re.IGNORECASE | re.MULTILINE,
)
_HOST_IN_URL = re.compile(r"\w://(?:[^/\s]*@)?(\w[\w.-]*\w)")
_SITES = r"(?:github\.com|huggingface\.co|wandb\.ai)"
_PUBLIC_HOST = re.compile(rf"anon\d+host|((www|api)\.)?{_SITES}|hooks\.slack\.com")
_ACCOUNT_IN_URL = re.compile(rf"(\b{_SITES}[:/](?:datasets/|spaces/)?)([\w.-]+)")
_WORD_START = r"(?-i:(?<![A-Za-z])|(?<=[a-z])(?=[A-Z])|(?<=\\[nt]))"
_WORD_END = r"(?-i:(?![A-Za-z])|(?<=[a-z])(?=[A-Z]))"


class Anonymiser(Rewriter):
    """This gives each hidden text a placeholder of its own, so that no two settings become one.

    The words in `allowed` are kept. Those in `hidden` are replaced, however ordinary they are.
    """

    def __init__(
        self, identities: Identities, hidden: Collection[str], allowed: Collection[str]
    ) -> None:
        self.secrets = Secrets(allowed)
        self.hidden = hidden
        self.replaced: dict[str, str] = {}
        """This has the placeholder of each name and value that has been met."""
        self._identities = identities
        self._allowed = {word.casefold() for word in allowed}
        self._kinds: dict[str, str] = {}
        self._patterns: dict[str, tuple[re.Pattern[str], str]] = {}
        """Each text that is hidden wherever it stands has a pattern here, and what it is."""
        paths = []
        for name, value in identities.variables:
            parts = [part for part in value.split(":") if part]
            paths += [part for part in parts if part.startswith("/")]
            if not all(part.startswith("/") for part in parts):
                self._add_value(name, value)
        self._paths = HiddenPaths(identities.folders, paths)
        for name, kind in identities.names.items():
            self._add_name(name, kind)
        for word in hidden:
            self._kinds.setdefault(word.casefold(), "name")
            self._patterns[word] = _name_pattern(word), "the hidden word"

    def named(self, name: str, value: object) -> object:
        if isinstance(value, str) and _IS_KEY.fullmatch(name):
            if _IS_NAMING_KEY.fullmatch(name) and re.fullmatch(r"\w[\w.@ -]*", value):
                self._add_name(value, "name")
            if value.casefold() in self._kinds:
                return self._placeholder(value, self._kinds[value.casefold()])
        return self.secrets.named(name, value)

    def text(self, text: str) -> str:
        for host in _HOST_IN_URL.findall(text):
            if not _PUBLIC_HOST.fullmatch(host):
                self._add_name(host, "host")
        text = self._paths.in_data(self._without_values(self.secrets.text(text)))
        return self._without_names(text)

    def code(self, source: str, is_python: bool) -> str:
        """Return a file of code or settings, in which less is taken for a path or a secret."""
        if is_python:
            source = self.secrets.known(self.secrets.python(source))
        else:
            source = self.secrets.text(source)
        return self._without_names(self._paths.in_code(self._without_values(source)))

    def experiment(self, source: str) -> str:
        """Replace even the short values of variables and secrets, in a file that sets them."""
        for name, value in self._identities.variables:
            if value and value.casefold() not in self._allowed:
                start = rf"(\b{re.escape(name)}['\"]?\]? ?[=:] ?)(['\"]?)"
                pattern = rf"{start}{re.escape(value)}\2(?![\w.])"
                source = re.sub(pattern, r"\1\2anonvalue\2", source)
        return self.secrets.as_words(source)

    def check(self, member: str, text: str) -> None:
        """Raise SweepError if a finished file, or its name, still has anything that is hidden."""
        whole = f"{member}\n{text}"
        for what, start in self._remains(whole):
            line = whole.count("\n", 0, start)
            where = f"line {line} of {member}" if line else f"the name of {member}"
            raise SweepError(
                f"{where} would still have {what}, so no bundle was written. If that is an "
                "ordinary word, which names nobody, pass it to --allow."
            )

    def _remains(self, text: str) -> Iterator[tuple[str, int]]:
        folded = text.casefold()
        for word, (pattern, what) in self._patterns.items():
            match = word.casefold()[:_SHORT_COMMIT] in folded and pattern.search(text)
            if match:
                yield f"{what} {match[0]!r}", match.start()
        for folder in self._paths.known:
            match = folder in text and re.search(self._paths.pattern_of(folder), text)
            if match:
                yield f"the path {folder}", match.start()
        for secret in self.secrets.distinctive:
            if secret in text and not secret.isdecimal():  # digits may be those of a score
                yield f"a secret that starts with {secret[:3]!r}", text.index(secret)

    def _add_name(self, name: str, kind: str) -> None:
        if not name or name.casefold() in self._allowed or name in self.replaced.values():
            return
        self._kinds.setdefault(name.casefold(), kind)
        is_address = re.fullmatch(r"\d+(\.\d+){3}", name) and not name.startswith("127.")
        if kind == "commit":
            pattern = rf"(?<![0-9a-f.]){name[:_SHORT_COMMIT]}[0-9a-f]*"
            if not name[:_SHORT_COMMIT].isdecimal():
                self._patterns[name] = re.compile(pattern), "the commit"
            else:  # its short form could be any number
                self._patterns[name] = re.compile(name), "the commit"
        elif is_address or (len(name) >= _SHORTEST_NAME and not _is_ordinary(name)):
            what = "the name" if kind == "name" else f"the {kind} name"
            self._patterns.setdefault(name, (_name_pattern(name), what))

    def _add_value(self, name: str, value: str) -> None:
        folded = value.casefold()
        is_known = folded in self._allowed or folded in self._identities.packages
        is_placeholder = re.fullmatch(r"\{[\w.]+\}", value)
        if len(value) >= _SHORTEST_VALUE and not (
            is_known or is_placeholder or _is_ordinary(value)
        ):
            pattern = re.compile(rf"(?<![^\W_]){re.escape(value)}(?![^\W_])")
            self._kinds.setdefault(folded, "value")
            self._patterns[value] = pattern, f"the value of {name},"

    def _without_values(self, text: str) -> str:
        """Replace the texts that hold a path or a URL, before their parts are replaced."""
        return self._without(text, [word for word in self._patterns if "/" in word])

    def _without_names(self, text: str) -> str:
        text = self._without(_AS_NAME.sub(self._as_name, text), self._patterns)
        return _ACCOUNT_IN_URL.sub(self._as_account, text)

    def _without(self, text: str, words: Collection[str]) -> str:
        folded = text.casefold()
        present = [word for word in words if word.casefold()[:_SHORT_COMMIT] in folded]
        for word in sorted(present, key=len, reverse=True):
            kind = self._kinds[word.casefold()]
            pieces = self._patterns[word][0].split(text)
            found = self._patterns[word][0].findall(text)
            placeholders = [self._placeholder(each, kind) for each in found]
            text = "".join(map("".join, zip(pieces, [*placeholders, ""], strict=True)))
        return text

    def _as_name(self, match: re.Match[str]) -> str:
        """Replace a short or ordinary name that stands as one. Other names are replaced later."""
        name = match[1] or match[2]
        kind = self._kinds.get(name.casefold())
        is_login = kind == "user" and self._kinds.get((match[3] or "").casefold()) == "host"
        if kind is None or name in self._patterns or (match[2] and not is_login):
            return match[0]
        start, end = (place - match.start() for place in match.span(1 if match[1] else 2))
        return match[0][:start] + self._placeholder(name, kind) + match[0][end:]

    def _as_account(self, match: re.Match[str]) -> str:
        """Replace the account in a public site's address, which may well be an author's."""
        site, account = match.groups()
        if account.casefold() in self._allowed or account in self.replaced.values():
            return match[0]
        return site + self._placeholder(account, "user")

    def _placeholder(self, text: str, kind: str) -> str:
        """Return a word that may stand in a file's name, or in a Python identifier.

        Its number is in the middle, where it cannot run into a number that follows the name.
        """
        return self.replaced.setdefault(text, f"anon{len(self.replaced) + 1}{kind}")


def _is_ordinary(word: str) -> bool:
    is_number = re.fullmatch(r"[\W\d_]*|[-+\d.]+e[-+]?\d+", word)
    return bool(is_number) or word.casefold() in _ORDINARY


def _name_pattern(name: str) -> re.Pattern[str]:
    """Return a pattern for a name as a whole word: in `bob_runs` and `BobNet`, not `bobbin`."""
    start, end = _WORD_START, _WORD_END
    if len(name) >= _SHORTEST_WITHIN_WORDS:
        start = end = ""
    if name[0].isdecimal() or re.fullmatch(r"[0-9a-f]+", name):  # it may be part of an id
        start += r"(?<!\d)"
    if name[-1].isdecimal() or re.fullmatch(r"[0-9a-f]+", name):
        end += r"(?!\d)"
    return re.compile(f"{start}{re.escape(name)}{end}", re.IGNORECASE)
