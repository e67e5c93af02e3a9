"""Sphinx's settings for the manual. `make docs` builds it, through scripts/build_manual.py."""

from pygments.lexers.special import TextLexer
from sphinx.highlighting import lexers

project = "gen-sweep"
extensions = ["myst_parser"]

myst_enable_extensions = ["deflist"]
myst_heading_anchors = 4
smartquotes = False  # They would turn the two hyphens of a flag into a dash.
highlight_language = "text"
lexers["csv"] = TextLexer()  # Pygments has no lexer for CSV.

html_theme = "furo"
html_title = "gen-sweep"
html_copy_source = False
html_show_copyright = False
html_use_index = False
