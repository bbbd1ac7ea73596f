"""Sphinx's settings. Build the manual with `sphinx-build -W docs docs/_build`."""

import algrad

project, release = "algrad", algrad.__version__
extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.autosummary"]
exclude_patterns = ["_build"]

default_role = "code"  # docstrings mark code with single backticks, as Markdown does
autodoc_typehints = "none"
autodoc_member_order = "bysource"
autodoc_inherit_docstrings = False
autodoc_preserve_defaults = True
autosummary_generate = False
toc_object_entries_show_parents = "hide"

myst_heading_anchors = 3
smartquotes_action = "D"  # dashes only, since a quoted word is usually a string to type

html_theme_options = {
    "description": "One model, many interpreters.",
    "page_width": "1220px",
    "sidebar_width": "250px",
    "font_family": "system-ui, sans-serif",
}
html_show_copyright = False
html_static_path = ["_static"]
