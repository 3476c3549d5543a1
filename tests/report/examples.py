"""Inputs for the report: a simulated cohort run through the real stages, and made-up benchmarks."""

import json
from dataclasses import replace
from html.parser import HTMLParser
from itertools import product

import numpy as np
import pandas as pd
from scripts import run_script
from summary.runs import made_up

from robustsurv.benchmark.specs.scores import DescribeSpec
from robustsurv.benchmark.specs.summaries import ReportSpec
from robustsurv.benchmark.stages.blocks import model_file, read_block, write_block
from robustsurv.data.preprocessing import Preprocessor
from robustsurv.data.splits import Cohort, assign_parts
from robustsurv.models import Cox
from robustsurv.outcomes import Outcomes
from robustsurv.report.build import report
from robustsurv.report.run import ReportedRun

HOSTILE = '</style><img src=x onerror="console.error(1)"> $\\frac$ {{7*7}} ../é\x07' + "w" * 80
BRACKETED = ["fgsm", "max_hazard", "strongest", "certified"]


def simulated_block(folder, rows=300):
    """The hazard depends strongly on HOSTILE, weakly on `weak`, and on `grade`, which is stored twice."""
    generator = np.random.default_rng(0)
    strong, weak, grade = (
        generator.normal(size=rows),
        generator.normal(size=rows),
        generator.integers(3, size=rows),
    )
    frame = pd.DataFrame({"weak": weak, HOSTILE: strong, "grade": grade, "grade_level": grade.astype(str)})
    event = generator.exponential(10 / np.exp(strong + 0.2 * weak + 0.2 * grade))
    censoring = generator.uniform(0, 40, rows)
    outcomes = Outcomes(np.minimum(event, censoring), event <= censoring)
    cohort = Cohort(frame, outcomes, np.ones(rows), np.arange(rows))
    part = assign_parts(cohort, (0.5, 0.1, 0.4), 0)
    write_block(folder, "cohort", cohort, [0], [part], [Preprocessor().fit(frame[part == 0])])
    (member,) = read_block(folder)
    (model,) = Cox().fit_splits([member.split], [0])
    model.save(folder / model_file(0))
    return member, model


def described(folder, threat, eps=(0, 0.1, 0.5, 1), training_eps=0.5):
    """The describe stage's output for the block in `folder`."""
    method = {"dataset": "cohort", "seeds": [0], "method": "cox", "model": "cox", "rows": "test"}
    spec = DescribeSpec(
        **method, split=folder, models=folder, eps=eps, training_eps=training_eps, threat=threat
    )
    run_script(spec, folder)
    return json.loads((folder / "description.json").read_bytes())


def falling(rows):
    """Concordance falls with eps, least for sawar and most under `certified`; max_hazard leaves it be.

    Under faults, the order is the reverse.
    """
    slope = rows["method"].map({"sawar": 0.2, "baseline": 0.8}).fillna(0.6)
    force = rows["attack"].map({"max_hazard": 0, "fgsm": 0.5, "strongest": 1, "certified": 1.5})
    faulty = force.isna() & (rows["attack"] != "random")
    slope, force = slope.mask(faulty, 1 - slope), force.mask(faulty, 0.1)
    concordance = 0.7 + 0.002 * (rows["seed"] - rows["seed"].mean()) - slope * force * rows["eps"]
    concordance = concordance.where(rows["method"] != "kaplan_meier", 0.5).clip(lower=0)
    return concordance.where(rows["metric"] != "nll", 100 / (0.01 + concordance))


def made_up_run(values=falling, **changes):
    results = made_up(values, **{"attacks": BRACKETED} | changes)
    return ReportedRun(results.scores, results.provenance, {}, None)


def write_inputs(folder, run, description, **provenance):
    """The folders that the report takes, with one description standing for every dataset and method."""
    inputs = {"tables": folder}
    notes = {"rows": 300, "patients": 300, "events": 200, "columns": 4, "rows_left_out": 0}
    notes |= {"dropped": {HOSTILE: "it is an identifier"}, "imputed": {"weak": 7}}
    notes |= {"rows_with_unseen_levels": {"0": 0}, "remarks": ["Row 3 was empty."]}
    provenance = run.provenance | {"datasets": dict.fromkeys(run.datasets, notes)} | provenance
    replace(run, provenance=provenance).write(folder / "metrics.parquet")
    for index, (dataset, method) in enumerate(product(run.datasets, run.methods)):
        content = description | {"dataset": dataset, "method": method}
        inputs[f"describe/{dataset}/{method}"] = write_json(folder / str(index), "description", content)
    return inputs


def report_spec(inputs, **fields):
    """From folders by role, as `write_inputs` gives them."""
    return ReportSpec(
        tables=inputs.get("tables"),
        descriptions=[folder for role, folder in inputs.items() if role.startswith("describe/")],
        recommendation=inputs.get("recommend"),
        studies={role[6:]: folder for role, folder in inputs.items() if role.startswith("study/")},
        **fields,
    )


def write_json(folder, name, content):
    folder.mkdir(exist_ok=True)
    (folder / f"{name}.json").write_text(json.dumps(content))
    return folder


def write_study(folder):
    content = {
        "title": f"A study of {HOSTILE}",
        "text": ["It found a little."],
        "tables": [{"file": "levels.csv", "caption": "By level."}],
        "figures": [{"file": "wide.svg", "caption": "A wide figure."}],
    }
    write_json(folder, "study", content)
    table = pd.DataFrame({"level": ["NA", "<b>"] * 40, "effect": [0.123456, np.nan] * 40})
    table.assign(**{f"column_{index}": index for index in range(12)}).to_csv(
        folder / "levels.csv", index=False
    )
    (folder / "wide.svg").write_text('<svg xmlns="http://www.w3.org/2000/svg" width="1500" height="90"/>')
    return folder


class Page(HTMLParser):
    """A built report: its folder, its elements, and the text that a reader sees."""

    def __init__(self, inputs, folder, **fields):
        super().__init__()
        folder.mkdir(exist_ok=True)
        report(report_spec(inputs, **fields), folder)
        self.folder, self.elements, self.pieces = folder, [], []
        self.feed((folder / "report.html").read_text(encoding="utf-8"))
        self.text = " ".join("".join(self.pieces).split())

    def handle_starttag(self, tag, attributes):
        self.elements.append((tag, dict(attributes)))
        self.pieces.append("" if tag == "span" else " ")

    def handle_data(self, data):
        if self.cdata_elem not in ("style", "script"):
            self.pieces.append(data)
