"""Everything that runs in auto_LiRPA's environment. `robustsurv audit` starts this file as a workflow of
its own, writes the questions and reads the answers. The benchmark never includes it.
"""

import json
from pathlib import Path

request = json.loads(Path("request.json").read_bytes())
environment, scripts = Path(request["environment"]), Path(request["scripts"])


rule audit:
    input:
        request["targets"],


rule environment:
    """auto_LiRPA 0.3 needs torch 1.12 and NumPy 1, so it cannot share ours."""
    output:
        touch(environment / "installed"),
    log:
        "logs/environment.log",
    params:
        python=request["python"],
        folder=str(environment),
        requirements=str(scripts / "requirements.txt"),
    shell:
        "({params.python:q} -I -m venv --clear {params.folder:q} && "
        "{params.folder:q}/bin/python -I -m pip install --no-deps -r {params.requirements:q}) > {log:q} 2>&1"


rule recompute_bounds:
    input:
        ancient(rules.environment.output),
        questions="bounds/questions",
    output:
        directory("bounds/answers"),
    log:
        "logs/bounds.log",
    shell:
        "mkdir {output:q} && {environment:q}/bin/python -BE {scripts:q}/recompute_bounds.py "
        "{input.questions:q} {output:q} > {log:q} 2>&1"


rule train_sawar:
    """A run's name holds a key of its rows, its options and the auditor's code."""
    input:
        ancient(rules.environment.output),
        question=ancient("training/{run}.question.npz"),
    output:
        "training/{run}.answer.npz",
    log:
        "logs/{run}.log",
    shell:
        "{environment:q}/bin/python -BE {scripts:q}/train_sawar.py {input.question:q} {output:q} > {log:q} 2>&1"
