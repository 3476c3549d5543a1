"""An equation as the text of its file."""

import io
import re
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.comments import CommentedMap, CommentedSeq
from ruamel.yaml.scalarstring import DoubleQuotedScalarString, LiteralScalarString

from robustsurv.importers.equations.document import Document

_WIDTH = 100
# Readers of YAML 1.1, such as R's, take these for true and false.
_TRUTHS = {"y", "n", "yes", "no", "on", "off"}
_LINES = re.compile(r"\S.*(\n.*\S)+")


def document_text(document: Document) -> str:
    """YAML that `read_document` reads back unchanged. A formula keeps its line breaks."""
    writer, text = YAML(pure=True), io.StringIO()
    # Its folding of long lines can lose or add a space.
    writer.width = 10**6
    content = document.model_dump(exclude_defaults=True)
    writer.dump({key: _styled(value) for key, value in content.items()}, text)
    return text.getvalue()


def _styled(value: Any) -> Any:
    """Lists and short tables of numbers take one line, and whole numbers have no point."""
    if isinstance(value, float):
        return int(value) if value.is_integer() and abs(value) < 1e15 else float(value)
    if isinstance(value, str):
        is_printable = value.replace("\n", "").isprintable()
        if is_printable and _LINES.fullmatch(value):
            return LiteralScalarString(value)
        is_plain = value.isprintable() and value.lower() not in _TRUTHS and not value.startswith(("?", ":"))
        return value if is_plain else DoubleQuotedScalarString(value)
    if isinstance(value, list | tuple):
        items = CommentedSeq(map(_in_one_line, value))
        items.fa.set_flow_style()
        return items
    if isinstance(value, dict):
        entries = CommentedMap({_in_one_line(key): _styled(each) for key, each in value.items()})
        if all(isinstance(each, float) for each in value.values()) and len(str(value)) <= _WIDTH:
            entries.fa.set_flow_style()
        return entries
    return value


def _in_one_line(value: Any) -> Any:
    return DoubleQuotedScalarString(value) if "\n" in str(value) else _styled(value)
