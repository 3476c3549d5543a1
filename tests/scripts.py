"""Running a planned job's script in this process, in the current folder."""

import json
import runpy

from robustsurv.benchmark.engine.store import files_under
from robustsurv.benchmark.paths import WORKFLOW
from robustsurv.checksums import file_checksum

ASSESSING = ("download", "recommend")


def run_script(spec, out):
    out.mkdir(parents=True, exist_ok=True)
    runpy.run_path(str(WORKFLOW / f"workflow_scripts/{spec.dependencies.script}.py"))["run"](spec, out)
    return out


def run_jobs(jobs, rules=ASSESSING):
    """Those of these `rules`, each with its receipt."""
    jobs = [job for job in jobs if job.rule in rules]
    for job in jobs:
        folder = run_script(job.spec, job.folder)
        files = {file.relative_to(folder).as_posix(): file_checksum(file) for file in files_under(folder)}
        files.pop(job.receipt.name, None)
        job.receipt.write_text(json.dumps(job.record | {"folder": str(folder), "files": files}))
    return jobs
