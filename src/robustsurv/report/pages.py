"""The templates, and what every page can use in them."""

from pathlib import Path

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from robustsurv.report.paper import parts_on_paper

TEMPLATES = Path(__file__).parent / "templates"


def page_environment() -> Environment:
    """A page extends ``base.html``, and takes its tables and figures from ``elements.html``."""
    environment = Environment(
        loader=FileSystemLoader(TEMPLATES),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.globals.update(parts_on_paper=parts_on_paper)
    return environment
