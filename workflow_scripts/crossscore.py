"""Score each of a candidate's fits on the folds that it did not see, as recorded and at their worst."""

from pathlib import Path

from robustsurv.assessment.crossscore import cross_score
from robustsurv.assessment.folds import Folds, Unseen, model_name
from robustsurv.benchmark.specs.assessment import CrossScoreSpec
from robustsurv.methods.candidates import open_stored
from robustsurv.models.base import SurvivalModel


def run(spec: CrossScoreSpec, out: Path) -> None:
    def fitted(unseen: Unseen) -> SurvivalModel:
        return open_stored(spec.fit, spec.models / model_name(unseen))

    cross_score(Folds.read(spec.rows), fitted, spec.threat).write(out)
