"""Score the held-out predictions, examine the saved model, and write both into the cohort's page."""

from pathlib import Path

from robustsurv.assessment.assessed import Assessed
from robustsurv.assessment.assessed_findings import assessed_findings
from robustsurv.assessment.page.folder import write_report
from robustsurv.benchmark.specs.assessment import FindingsSpec


def run(spec: FindingsSpec, out: Path) -> None:
    findings = assessed_findings(Assessed.of_job(spec.recommendation), spec.cohort_name, spec.outcome_name)
    write_report(findings, out, spec.page, spec.benchmark_page)
