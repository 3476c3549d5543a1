"""Choose a candidate and save its fit on all rows. Predict each fold by the winner of the other folds."""

import json
from pathlib import Path

from robustsurv.assessment.choice import choose_all
from robustsurv.assessment.crossscore import RowScores
from robustsurv.assessment.folds import Folds
from robustsurv.assessment.question import read_question
from robustsurv.assessment.recommend import recommendation, write_held_out, write_winner
from robustsurv.benchmark.specs.assessment import RecommendSpec


def run(spec: RecommendSpec, out: Path) -> None:
    folds = Folds.read(spec.rows)
    question = read_question(spec, folds.cohort)
    scores = {each.fit.method: RowScores.read(each.scores) for each in spec.candidates}
    choices = choose_all(folds, scores, spec.methods, spec.reference, spec.challengers)
    write_held_out(spec, question, folds, [choice.method for choice in choices[:-1]], out)
    loadable = write_winner(spec, question, choices[-1].method, out)
    advice = recommendation(spec, question, folds, scores, choices) | {"loadable": loadable}
    (out / "recommendation.json").write_text(json.dumps(advice, indent=1, allow_nan=False) + "\n")
