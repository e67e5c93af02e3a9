"""Users' text in LaTeX, where it stays text."""

import re
import string
import unicodedata

_REPLACEMENTS = {
    **{character: f"\\{character}" for character in "&%$#_{}"},
    # In braces, so that they neither join into a ligature nor read as an option of \\.
    **{character: f"{{{character}}}" for character in "[]*"},
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    '"': r'\texttt{"}',
    "`": r"\`{}",
    "±": r"$\pm$",
}
_GREEK = "alpha beta gamma delta epsilon zeta eta theta iota kappa lambda mu nu xi o pi rho"
_GREEK += " varsigma sigma tau upsilon phi chi psi omega"
# The lower-case letters run in order from U+03B1. LaTeX has no command for omicron.
_REPLACEMENTS |= {
    chr(code): f"$\\{name}$" for code, name in enumerate(_GREEK.split(), 0x3B1) if name != "o"
}


def escape(text: str) -> str:
    """Return LaTeX that prints this text as it is, with no package."""
    escaped = "".join(map(_escape_character, text))
    # Braces keep a doubled hyphen, quote or comma from joining into a ligature.
    return re.sub(r"([-',])(?=\1)", r"\1{}", escaped)


def _escape_character(character: str) -> str:
    if character in _REPLACEMENTS:
        return _REPLACEMENTS[character]
    is_accented = "\xc0" <= character <= "\xff" and unicodedata.decomposition(character)
    if character.isascii() or is_accented or character in "ßøØæÆ":
        return character
    # pdfLaTeX stops at a character that it has no font for. XeLaTeX and LuaLaTeX do not.
    return rf"\ifdefined\Umathchar {character}\else[U+{ord(character):04X}]\fi{{}}"


def character_points(character: str) -> float:
    """Return about a character's width at 7 points in LaTeX's own font, which is a wide one."""
    if character in " .,()[]iltfr":
        return 3
    if character in "mw+-±" or character in string.ascii_uppercase:
        return 6.4
    if character.isascii():
        return 4.5
    return 36  # pdfLaTeX may show the character's code
