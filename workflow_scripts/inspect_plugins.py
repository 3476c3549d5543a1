"""Import the plug-ins that the planner asks about, and write down what they say of themselves.

Usage: ``python inspect_plugins.py PROJECT ANSWER < QUESTIONS``
"""

import json
import os
import sys
from pathlib import Path

from robustsurv.benchmark.paths import import_folders
from robustsurv.errors import RobustSurvError
from robustsurv.methods.plugins import plugin_traits
from robustsurv.methods.settings import PluginUse


def main(project: str, answer: str) -> None:
    sys.path[:0] = import_folders(Path(project))
    del sys.argv[1:]  # a plug-in's module may parse them
    uses = [PluginUse(**use) for use in json.load(sys.stdin)]
    try:
        found = {use.place: plugin_traits(use).model_dump() for use in uses}
    except RobustSurvError as error:
        sys.exit(f"error: {error}")
    draft = Path(f"{answer}.{os.getpid()}")
    draft.write_text(json.dumps(found))
    draft.replace(answer)


if __name__ == "__main__":
    main(*sys.argv[1:])
