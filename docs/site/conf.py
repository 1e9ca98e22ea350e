"""Sphinx's settings for `make docs`. The pages are plain Markdown, which a git host shows too."""

import sys
from pathlib import Path

import treeforge

sys.path.insert(0, str(Path(__file__).parent))

project = html_title = "treeforge"
release = treeforge.__version__
extensions = ["myst_parser", "numpydoc", "sphinx.ext.autodoc", "sphinx_copybutton", "pages"]

myst_heading_anchors = 3
smartquotes = False  # it would turn an option's two hyphens into a dash
default_role = "literal"
autodoc_typehints = "none"  # the docstrings give the types
numpydoc_show_class_members = False
toc_object_entries_show_parents = "hide"

html_theme = "furo"
html_static_path = ["style.css"]
html_css_files = ["style.css"]
html_copy_source = html_show_copyright = html_show_sphinx = False
copybutton_exclude = ".gp, .go"  # prompts and output
