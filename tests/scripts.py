"""Running a planned job's script in this process, in the current folder."""

import runpy

from robustsurv.benchmark.paths import WORKFLOW


def run_script(spec, out):
    out.mkdir(parents=True, exist_ok=True)
    runpy.run_path(str(WORKFLOW / f"workflow_scripts/{spec.dependencies.script}.py"))["run"](spec, out)
    return out
