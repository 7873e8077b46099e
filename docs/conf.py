"""Sphinx's settings. docs/site gathers the pages that Sphinx reads."""

import theorykit

project = "theorykit"
release = theorykit.__version__

extensions = [
    "myst_nb",
    "sphinx-mathjax-offline",  # The built pages then typeset their formulas without a network.
]
exclude_patterns = ["downloads"]
default_role = "literal"

myst_enable_extensions = ["dollarmath", "attrs_block"]
myst_dmath_double_inline = True
myst_heading_anchors = 3
nb_execution_mode = "off"  # docs/site/notebooks.py has run them.
nb_output_stderr = "remove"
nb_merge_streams = True

toc_object_entries_show_parents = "hide"

html_theme = "furo"
html_title = "theorykit"
html_static_path = ["site/site.css"]
html_css_files = ["site.css"]
html_show_copyright = False
html_copy_source = False
