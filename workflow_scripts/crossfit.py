"""Fit one candidate on all rows, without each fold, and without each two folds."""

from pathlib import Path

from robustsurv.assessment.crossfit import cross_fit
from robustsurv.assessment.folds import Folds, model_name
from robustsurv.benchmark.specs.assessment import CrossFitSpec
from robustsurv.methods.candidates import store_model


def run(spec: CrossFitSpec, out: Path) -> None:
    for unseen, model in cross_fit(spec, Folds.read(spec.rows)):
        store_model(model, out / model_name(unseen))
