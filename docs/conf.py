"""Sphinx's settings for `make docs`.

The source folder is the root of the repository, so that the relative links between README.md and
the pages in docs/ work in the site as they do on a git host.
"""

import re

import batcher

project = "batcher"
release = batcher.__version__

extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.napoleon"]
root_doc = "docs/index"
include_patterns = ["README.md", "CHANGELOG.md", "CONTRIBUTING.md", "docs/*.md"]
exclude_patterns = [".*", "build"]  # Sphinx would otherwise search the virtual environments.

myst_heading_anchors = 6  # Headings of every level can be linked to, by GitHub's names for them.

autodoc_member_order = "bysource"
autodoc_mock_imports = ["accelerate", "torch", "transformers"]
autodoc_type_aliases = {name: name for name in ("ArrayLike", "DTypeLike")}
default_role = "py:obj"  # In a docstring, a name in backticks links to its entry if it has one.
napoleon_google_docstring = False
napoleon_use_param = False  # Parameters that share an entry stay together.
maximum_signature_line_length = 88

html_theme = "furo"
html_title = f"batcher {release}"
html_show_copyright = False
html_copy_source = False


def name_the_aliases(app, kind, name, value, options, signature, returns):
    """Sphinx prints its own placeholder for a type alias that is part of a union."""
    return signature and re.sub(r"TypeAliasForwardRef\('(\w+)'\)", r"\1", signature), returns


def setup(app):
    app.connect("autodoc-process-signature", name_the_aliases)
