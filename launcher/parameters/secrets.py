"""Masking what looks like a secret, by its name or by its shape, in anything that is shared."""

import functools
import re
from collections.abc import Collection

from .checks import looks_secret
from .rewriting import Rewriter

_LAST_WORDS = re.compile(r"(key|token|secret|password|passwd|key_id)$")
_OTHER_NAMES = re.compile(
    r"(^|_)(pwd|passphrase|credentials?|auth|authorization|webhook(_url)?"
    r"|(wandb|comet|neptune|mlflow|clearml|hf|openai|anthropic|aws|license|licence)_?key)$"
)
_VOCABULARY = re.compile(r"(^|_)(bos|eos|pad|unk|sep|cls|mask|start|end|stop|special|per)_token$")
_NO_SECRET = re.compile(r"none|null|true|false|\W*|<\w+>|\$?[{(`].*|(?-i:\$[A-Z_]+)", re.IGNORECASE)

_SHAPES = re.compile(
    r"(?<=://)[^\s/:@'\"<]*:[^\s/'\"]+(?=@)"  # a user and a password in a URL
    r"|(?<=https://)[\w-]{20,}(?=@)"
    r"|(?:(?<=[?&]token=)|(?<=[?&]access_token=)|(?<=[?&]key=)|(?<=[?&]api_key=))(?=[\w-]*\d)[\w-]{12,}"
    r"|(?<=Bearer )[\w.~+/=-]{12,}"
    r"|(?<=hooks\.slack\.com/services/)[\w/]+"
    r"|-----BEGIN [A-Z ]*PRIVATE KEY-----.*?-----END [A-Z ]*PRIVATE KEY-----"
    r"|(?<![A-Za-z0-9])(?:"
    r"(?:sk-|glpat-|xox[abprs]-|wandb_v1_|github_pat_|AIza)(?=[\w-]*[0-9A-Z])[\w-]{20,}"
    r"|(?:hf|gh[pousr])_[A-Za-z0-9]{20,}|A[KS]IA[0-9A-Z]{16}|eyJ[\w-]{8,}\.[\w-]{8,}\.[\w-]+)",
    re.DOTALL,
)
# These find `name=value`, `name: value` and `--name value`. The value is only looked ahead at, so
# that an assignment within another's value, as in `url=https://x?token=y`, is found too.
_NAME = r"(?<![\w.-])(?P<name>[\w.-]+)"
_QUOTED = r"(?P<quote>['\"])(?P<value>(?:(?!(?P=quote))[^\n])*)(?P=quote)"
_BARE = r"(?P<bare>[^\s'\"&;,)\]}]+)"
_IN_TEXT = re.compile(
    rf"{_NAME}(?=(?P<sign>['\"]?[ \t]*[=:][ \t]*|[ \t]+)(?:{_QUOTED}|{_BARE}))",
)
_IN_PYTHON = re.compile(
    rf"{_NAME}(?=(?P<sign>['\"]?\]?(?:: str)?[ \t]*[=:][ \t]*|['\"],[^()]*?default=|['\"], ?)"
    rf"{_QUOTED})"
)
_VARIABLE_OR_FLAG = re.compile(r"[A-Z]+(_[A-Z]+)+|--.*")
_SHORTEST_WORD = 3
_SHORTEST_IN_CODE = 6
_SHORTEST_NUMBER = 6  # a token's number in a vocabulary has fewer digits


@functools.cache
def is_secret_name(name: str) -> bool:
    """Return whether a parameter's name suggests that its value is a secret.

    This is the rule for variables, narrowed to names that end in such a word, because
    `secret_room` and `password_file` are settings.
    """
    words = re.sub(r"(?<=[a-z])(?=[A-Z])|[-./ ]", "_", name).lower()
    if _OTHER_NAMES.search(words):
        return True
    return looks_secret(words) and bool(_LAST_WORDS.search(words)) and not _VOCABULARY.search(words)


class Secrets(Rewriter):
    """This puts `<secret1>`, `<secret2>` and so on in place of secrets, so that they stay apart."""

    def __init__(self, allowed: Collection[str] = ()) -> None:
        self._allowed = allowed
        self.values: dict[str, str] = {}
        """This has the placeholder of each secret that has been seen."""

    def learn(self, item: object) -> None:
        """Note the secrets in a structure, so that each is later masked wherever it is repeated."""
        self.rewritten(item)

    def add(self, secret: str) -> str:
        """Note a secret, and return its placeholder. An allowed text stands for itself."""
        if secret in self._allowed:
            return secret
        return self.values.setdefault(secret, f"<secret{len(self.values) + 1}>")

    @property
    def distinctive(self) -> list[str]:
        """These secrets are too unusual to appear by chance. The longest come first."""
        found = (text for text in self.values if len(text) >= (8 if text.isalpha() else 6))
        return sorted(found, key=len, reverse=True)

    def named(self, name: str, value: object) -> object:
        if not is_secret_name(name):
            return value
        if isinstance(value, list):
            items = [self.named(name, item) for item in value]
            return value if items == value else items
        if isinstance(value, dict):
            entries = {key: self.named(name, item) for key, item in value.items()}
            return value if entries == value else entries
        if isinstance(value, str | int) and _may_be_secret(str(value)):
            return self.add(str(value))
        return value

    def text(self, text: str) -> str:
        text = self.known(text)
        masked = self._assigned(text, _IN_TEXT)
        if masked == text:
            return text
        return self.as_words(masked)  # as in "token=a is replaced by good_config with b"

    def as_words(self, text: str) -> str:
        """Mask even the short secrets, in a text that is known to speak of some."""
        for secret, placeholder in self.values.items():
            pattern = rf"(?<=[\s'\"=\[]){re.escape(secret)}(?=[\s'\",;\]]|\.?$)"
            if len(secret) >= _SHORTEST_WORD and not secret.isdecimal():
                text = re.sub(pattern, placeholder, text)
        return text

    def known(self, text: str) -> str:
        """Mask the secrets that need no name beside them: by their shape, or as seen before."""
        for secret in self.distinctive:
            if secret in text:  # but a password of digits may be part of a longer number
                ends = r"(?<![\d.]){}(?!\.?\d)" if secret.isdecimal() else "{}"
                text = re.sub(ends.format(re.escape(secret)), self.values[secret], text)
        return _SHAPES.sub(lambda match: self.add(match[0]), text)

    def python(self, source: str) -> str:
        """Mask the literal texts that Python code gives to secret names."""
        return self._assigned(source, _IN_PYTHON)

    def _assigned(self, text: str, pattern: re.Pattern[str]) -> str:
        pieces = []
        position = 0
        for match in pattern.finditer(text):
            group = "bare" if match["value"] is None else "value"
            if match.start() >= position and self._assigns_secret(match, match[group]):
                pieces += [text[position : match.start(group)], self.add(match[group])]
                position = match.end(group)
        return "".join([*pieces, text[position:]])

    def _assigns_secret(self, match: re.Match[str], value: str) -> bool:
        name, sign = match["name"], match["sign"]
        if sign.isspace() and not (name.startswith("-") and not value.startswith("-")):
            return False
        if match.re is _IN_TEXT:
            return is_secret_name(name) and _may_be_secret(value)
        if name == "key":  # as in wandb.login(key="...")
            return re.fullmatch(r"(local-)?[0-9a-f]{32,}", value) is not None
        if sign.rstrip().endswith(",") and (value.isalpha() or is_secret_name(value)):
            return False  # this is a list of names, and no variable with its default
        is_literal = len(value) >= _SHORTEST_IN_CODE and not _VARIABLE_OR_FLAG.fullmatch(value)
        return (
            is_secret_name(name) and _may_be_secret(value) and (is_literal or value in self.values)
        )


def _may_be_secret(value: str) -> bool:
    if value.isdecimal():
        return len(value) >= _SHORTEST_NUMBER
    return not _NO_SECRET.fullmatch(value)
