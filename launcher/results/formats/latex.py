"""A report as a LaTeX tabular, which needs only booktabs."""

import re
import unicodedata
from collections.abc import Iterable, Sequence

from ..table import Entry, Table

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


def as_latex(table: Table) -> str:
    """Return a table as a tabular, with its caption and notes as comments above it."""
    lines = [f"% {note}" for note in (table.caption, *table.notes())]
    lines += [
        r"% Needs \usepackage{booktabs}.",
        rf"\begin{{tabular}}{{l{'r' * len(table.columns)}}}",
        r"\toprule",
        _line(map(_escape, [table.task_header, *table.columns])),
        r"\midrule",
    ]
    lines += [_row(task, entries) for task, entries in table.rows()]
    footer = table.footer()
    if footer:
        lines.append(r"\midrule")
        lines += [_row(name, entries) for name, entries in footer]
    return "\n".join([*lines, r"\bottomrule", r"\end{tabular}", ""])


def _row(name: str, entries: Sequence[Entry]) -> str:
    return _line([_escape(name), *map(_entry, entries)])


def _line(cells: Iterable[str]) -> str:
    line = " & ".join(cells)
    if line.startswith("("):  # a booktabs rule just above would take (...) as its option
        line = "{}" + line
    return rf"{line} \\"


def _entry(entry: Entry) -> str:
    text = entry.numbers
    if text and text != "n/a":
        formula = _as_formula(text)
        if entry.is_best:
            formula = rf"\mathbf{{{formula}}}"
        text = f"${formula}$"
    if entry.seeds:
        text += rf" {{\scriptsize({entry.seeds})}}"
    return text


def _as_formula(numbers: str) -> str:
    """Rewrite an entry's numbers for math mode, with 1e-05 as a power of ten."""
    formula = numbers.replace("±", r"\pm").replace(" [", r"\ [").replace("inf", r"\infty")
    return re.sub(r"e([-+])0?([0-9]+)", r" \\times 10^{\1\2}", formula).replace("{+", "{")


def _escape(text: str) -> str:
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
