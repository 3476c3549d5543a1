"""The documentation site. `make docs` builds it."""

import sys
from importlib import metadata
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parent / "extensions"))

from site_hooks import shown_members

project = "robustsurv"
release = metadata.version(project)

# The table of contents. A page that is missing here fails the build.
contents = {
    "I have a cohort or a model": [
        "tutorial",
        "cohorts",
        "uncertainty",
        "imported",
        "validation",
        "comparing",
        "competing",
        "publishing",
    ],
    "I have a method": ["extending", "workflow", "parameters", "cluster", "results"],
    "The library": ["models", "metrics", "certificates", "analysis", "auton-survival"],
    "Measurements": ["findings", "faults", "datasets", "performance"],
    "Reference": ["reference/index", "contributing"],
}

extensions = [
    "myst_parser",
    "sphinx.ext.autodoc",
    "sphinx.ext.autosummary",
    "sphinx.ext.napoleon",
    "sphinxarg.ext",
    "site_hooks",
]
exclude_patterns = ["site", "templates"]
templates_path = ["templates"]
default_role = "py:obj"
smartquotes = False  # they would turn an option's two hyphens into a dash
myst_heading_anchors = 4

autodoc_typehints = "none"
autodoc_preserve_defaults = True
autosummary_context = {"shown_members": shown_members}
suppress_warnings = ["config.cache"]  # that function cannot be pickled, and every build starts afresh
napoleon_numpy_docstring = False
napoleon_attr_annotations = False
napoleon_use_ivar = True
napoleon_use_rtype = False
strip_signature_backslash = True  # without it, a fitted attribute loses its trailing underscore
toc_object_entries_show_parents = "hide"

html_theme = "furo"
html_title = f"{project} {release}"
html_show_copyright = False
html_copy_source = False
