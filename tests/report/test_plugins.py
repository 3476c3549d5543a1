"""The page of a run with the user's own methods, attacks and metrics."""

from dataclasses import replace
from xml.etree import ElementTree

import numpy as np
import pytest
from report.examples import Page, made_up_run, write_inputs, write_json
from summary.runs import noisy

from robustsurv.report.answer import answer
from robustsurv.report.sweeps import ScoreAxis
from robustsurv.report.wording import METHODS, attack_meaning, method_meaning, metric_meaning

LABEL = "AUC gain <b> & 5% | $x_1$"
PLUGINS = {
    "methods": {"lab.v2": "Boosted <i>stumps</i>."},
    "attacks": {"walk": "A random walk."},
    "metrics": {"lab.gain": "What treating by the model gains."},
}


def own_run(attacks, **changes):
    def values(rows):
        scores = -1000 * (noisy(rows) + rows["eps"]) + 100 * (rows["method"] == "lab.v2")
        return scores.mask((rows["attack"] == "certified") & (rows["eps"] > 0))

    shape = {"datasets": ["a"], "methods": ["cox", "lab.v2"], "metrics": ["lab.gain"], "attacks": attacks}
    return made_up_run(values, own_metrics={"lab.gain": (LABEL, True)}, **shape | changes)


def without_curves(folder, method):
    content = {"dataset": "a", "method": method, "seed": 0, "rows": 9, "no_curves": "it only gives a <risk>."}
    return {f"describe/a/{method}": write_json(folder / method, "description", content)}


@pytest.mark.parametrize("attacks", [["walk"], ["walk", "other", "strongest", "certified"]])
def test_they_are_described_in_the_users_words_alone(tmp_path, description, attacks):
    inputs = write_inputs(tmp_path, own_run(attacks), description, plugins=PLUGINS)
    page = Page(inputs | without_curves(tmp_path, "lab.v2"), tmp_path / "out")
    for text in (
        f"lab.v2 has the best {LABEL} under the {'strongest' if 'strongest' in attacks else 'walk'} attack",
        "lab.v2 Boosted <i>stumps</i>.",
        "walk A random walk.",
        "What treating by the model gains.",
        "lab.v2 has no survival curves: it only gives a <risk>.",
        "This model has no curves",
    ):
        assert text in page.text
    for text in ("incomplete", "The job failed", "in the true worst case", "shaded bracket", "per row"):
        assert text not in page.text
    assert ("other Defined by the parameters" in page.text) == ("other" in attacks)
    assert not {"b", "i", "risk"} & {tag for tag, _ in page.elements}
    (figure,) = (page.folder / "figures" / "a").glob("score_*.svg")
    assert LABEL in "".join(ElementTree.parse(figure).getroot().itertext())


def test_a_recommended_model_may_have_no_curves(tmp_path, description):
    inputs = write_inputs(tmp_path, own_run(["walk"], methods=["lab.v2"]), description)
    inputs["recommend"] = write_json(
        tmp_path, "recommendation", {"method": "lab.v2", "reason": "It is best."}
    )
    page = Page(inputs | without_curves(tmp_path, "lab.v2"), tmp_path / "out")
    assert "Use lab.v2. It is best." in page.text
    assert "lab.v2 Defined by the parameters" in page.text
    assert "incomplete" not in page.text


@pytest.mark.parametrize(
    "settings", [{"model": "mylab:Net"}, {"defence": "pgd"}, {"grid": {"defence": ["pgd", "ibp"]}}]
)
def test_a_built_in_name_with_another_meaning_loses_its_description(settings):
    run = made_up_run(per_method={"baseline": settings, "cox": {"options": {"alpha": 1}}})
    assert method_meaning(run, "baseline") != METHODS["baseline"]
    assert method_meaning(run, "cox") == METHODS["cox"]


def test_a_plug_in_without_a_docstring_does_not_get_the_words_of_its_namesake():
    run = made_up_run()
    run = replace(
        run, provenance=run.provenance | {"plugins": {"attacks": {"fgsm": ""}, "metrics": {"nll": ""}}}
    )
    assert attack_meaning(run, "fgsm").startswith("Defined by the parameters")
    assert metric_meaning(run, "nll") == ""


def test_only_our_kaplan_meier_is_said_to_ignore_the_inputs():
    run = made_up_run(methods=["cox", "kaplan_meier"])
    assert "ignores the inputs" in " ".join(answer(run))
    # Curves by stage order some pairs. A concordance of 0.5 throughout would itself mark a constant.
    plugins = {"plugins": {"methods": {"kaplan_meier": "By stage."}}}
    scores = run.scores.assign(value=run.scores["value"] + 0.02)
    other = replace(run, scores=scores, provenance=run.provenance | plugins)
    assert "ignores the inputs" not in " ".join(answer(other))


def test_a_metric_without_a_direction_has_no_worst_case():
    assert "worst case" not in " ".join(answer(made_up_run(metrics=["tied_pairs"])))


def test_an_axis_stops_below_as_it_does_above():
    values = np.array([2, 3, 1e30, np.inf])
    above, below = (ScoreAxis.of(sign * values, usual=sign * values[:2]) for sign in (1, -1))
    assert above.cut and below.cut
    assert -60 < below.low < -50 and below.high > -2
    assert np.isfinite(below.drawable(-values)).all()
