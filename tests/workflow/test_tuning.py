"""Choosing a grid's entry on validation rows, with the jobs' scripts run in this process."""

import json
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scripts import run_script
from sksurv.metrics import concordance_index_censored

from robustsurv import Threat, registry
from robustsurv.benchmark import plan
from robustsurv.benchmark.parameters import read_parameters, validate
from robustsurv.benchmark.paths import WORKFLOW
from robustsurv.benchmark.stages.blocks import write_block
from robustsurv.data.simulation import simulate
from robustsurv.data.splits import make_cohort
from robustsurv.entries import Method
from robustsurv.errors import DivergedError, InputError, UndefinedError
from robustsurv.methods.candidates import candidates
from robustsurv.methods.fitting import check_training
from robustsurv.methods.settings import PluginTraits
from robustsurv.models import Cox
from robustsurv.outcomes import Outcomes
from robustsurv.runs.trained import Trained

COHORT = simulate(150)
ROWS = make_cohort(COHORT.X, COHORT.y)
ALPHAS = [0.1, 100, 1e5]
CERTIFIED = {"attack": "certified", "eps": 0.3, "metric": "concordance"}
BASE = {"datasets": ["zinc"], "methods": ["cox"], "seeds": 2, "report": False, "eps": [0, 0.3]}
BASE |= {"attacks": ["certified"], "metrics": ["concordance"]}
BASE |= {"per_method": {"cox": {"grid": {"alpha": ALPHAS}}}}
LAB = """
from robustsurv import Metric

def lower(trial, region, share=1.0):
    return region.x + share * (region.low - region.x)

mean_risk = Metric(lambda forecast, scoring: forecast.risk.mean(), higher_is_better=False)
"""


def planned(rule="train", **changes):
    jobs = plan.make_plan(validate(BASE | changes), Path("results")).benchmark
    return next(job for job in jobs if job.rule == rule)


def split(folder, rows=ROWS):
    """Both seeds test on the same rows, and swap some of the others."""
    parts = [np.repeat(order, 30) for order in ([0, 0, 0, 1, 2], [1, 0, 0, 0, 2])]
    folder.mkdir()
    write_block(folder, "zinc", rows, [0, 1], parts, [Cox().fit_preprocessor(rows[p == 0]) for p in parts])
    return folder


@pytest.fixture(scope="module")
def block(tmp_path_factory):
    return split(tmp_path_factory.mktemp("tuning") / "split")


def tune(block, out, **changes):
    """Each seed's stored model."""
    spec = planned(**changes).spec.model_copy(update={"split": block})
    receipt = {"parameters": json.loads(spec.model_dump_json())}
    run_script(spec, out)
    return [Trained(out, block, receipt, seed, plugins=False) for seed in spec.seeds]


def pretend(monkeypatch, higher_is_better):
    """Asking a plug-in about itself takes a process of its own, which tests/install covers."""
    facts = PluginTraits(description="", higher_is_better=higher_is_better)
    monkeypatch.setattr(plan, "plugin_traits", lambda uses, project: {each.place: facts for each in uses})


def test_a_mix_is_scored_on_validation_rows_and_its_best_is_kept(block, tmp_path):
    select = [{"metric": "concordance"}, CERTIFIED | {"metric": "ibs", "weight": 3}]
    for trained in tune(block, tmp_path, select=select, threat={"category_changes": None}):
        table, (X, y), threat = trained.tuning, trained.validation, Threat(eps=0.3, category_changes=None)
        models = [Cox(alpha=alpha).fit(*trained.train) for alpha in ALPHAS]
        clean = [concordance_index_censored(y["event"], y["time"], m.predict(X))[0] for m in models]
        asked = {"attacks": ["certified"], "metrics": ["ibs"], "y_train": trained.train.y}
        scored = (model.evaluate(X, y, threat, **asked) for model in models)
        worst = [scores.query("attack == 'certified'")["value"].item() for scores in scored]
        assert list(table) == ["alpha", "clean_concordance", "certified_ibs_0.3", "score", "note", "chosen"]
        np.testing.assert_allclose(table.iloc[:, 1:3], np.transpose([clean, worst]))
        np.testing.assert_allclose(table["score"], (np.array(clean) - 3 * np.array(worst)) / 4)
        (best,) = np.flatnonzero(table["chosen"])
        assert best == table["score"].argmax() and trained.model.alpha == ALPHAS[best]
        np.testing.assert_allclose(trained.model.coef_, models[best].coef_)


def test_the_objective_decides_and_each_entry_trains_once(block, tmp_path, monkeypatch):
    fits, fit = [], Cox.fit_splits
    monkeypatch.setattr(Cox, "fit_splits", lambda self, *given: fits.append(self.alpha) or fit(self, *given))
    clean = tune(block, tmp_path / "clean", select={"metric": "ibs"})
    assert fits == ALPHAS and all(each.model.alpha < 1e5 for each in clean)
    attacked = tune(block, tmp_path / "attacked", select={"attack": "fgsm", "eps": 3, "metric": "ibs"})
    assert all(each.model.alpha == 1e5 for each in attacked)


def test_other_test_rows_change_nothing(block, tmp_path):
    frame, test = ROWS.frame.copy(), np.arange(150) >= 120
    frame.loc[test, "x0"] *= -50
    outcomes = Outcomes(np.where(test, 1e3, ROWS.outcomes.time), ROWS.outcomes.event ^ test)
    other = split(tmp_path / "split", replace(ROWS, frame=frame, outcomes=outcomes))
    select = [CERTIFIED, CERTIFIED | {"attack": "fgsm", "metric": "ibs"}]
    folders = (
        tune(each, tmp_path / f"{i}", select=select)[0].folder for i, each in enumerate((block, other))
    )
    first, second = ({file.name: file.read_bytes() for file in folder.iterdir()} for folder in folders)
    assert len(first) == 4 and first == second


def test_a_sweep_of_the_validation_rows_repeats_the_score_that_chose(block, tmp_path):
    term = {"attack": "fgsm", "eps": 0.3, "metric": "ibs"}
    given = {"select": term, "attacks": ["fgsm"], "metrics": ["ibs"]}
    given |= {"scoring": {"rows": "validation", "protocol": "published"}}
    chose = [each.tuning.query("chosen")["fgsm_ibs_0.3"].item() for each in tune(block, tmp_path, **given)]
    spec = planned("sweep", **given).spec.model_copy(update={"split": block, "models": tmp_path})
    scores = pd.read_parquet(run_script(spec, tmp_path) / "metrics.parquet")
    assert scores.query("eps > 0")["value"].tolist() == pytest.approx(chose)


def test_a_tie_goes_to_the_first_entry(block, tmp_path):
    for ties in (["efron", "breslow"], ["breslow", "efron"]):  # no two times are equal
        per_method = {"cox": {"grid": {"ties": ties}, "select": CERTIFIED}}
        trained, _ = tune(block, tmp_path / ties[0], per_method=per_method)
        assert trained.tuning["score"].nunique() == 1 and trained.model.ties == ties[0]


def test_an_entry_that_diverges_loses_with_its_reason(block, tmp_path):
    own = {"options": {"epochs": 2, "hidden": [4]}, "grid": {"learning_rate": [1e30, 0.01]}}
    given = {"methods": ["baseline"], "per_method": {"baseline": own}, "select": {"metric": "nll"}}
    for trained in tune(block, tmp_path, **given):
        table = trained.tuning
        assert table["chosen"].tolist() == table["score"].notna().tolist() == [False, True]
        assert f"seed {trained.seed} diverged" in table["note"][0] and table["note"][1] == ""


def test_one_seeds_divergence_does_not_cost_another_its_entry(block, tmp_path, monkeypatch):
    fit = Cox.fit_splits

    def fragile(self, splits, seeds):
        if self.alpha < 1e5 and 0 in seeds:
            raise DivergedError("It diverged.")
        return fit(self, splits, seeds)

    monkeypatch.setattr(Cox, "fit_splits", fragile)
    first, second = tune(block, tmp_path, select={"metric": "ibs"})
    assert first.model.alpha == 1e5 > second.model.alpha and second.tuning["score"].notna().all()


def test_without_any_score_the_job_fails_with_the_cause(block, tmp_path, monkeypatch):
    no_events = Outcomes(ROWS.outcomes.time, ROWS.outcomes.event & (np.arange(150) >= 30))
    with pytest.raises(UndefinedError, match=r"validation rows of seed 1\. .*pair"):
        tune(split(tmp_path / "split", replace(ROWS, outcomes=no_events)), tmp_path, select=CERTIFIED)
    pretend(monkeypatch, None)
    outside = {"model": "sksurv.svm:FastSurvivalSVM", "grid": {"alpha": [1, 2]}, "select": CERTIFIED}
    with pytest.raises(UndefinedError, match=r"certified needs bounds.*per_method\.mine"):
        tune(block, tmp_path, methods=["mine"], per_method={"mine": outside})


def test_a_users_attack_and_metric_choose_with_their_options(block, tmp_path, monkeypatch):
    (tmp_path / "tuning_lab.py").write_text(LAB)
    monkeypatch.syspath_prepend(tmp_path)
    pretend(monkeypatch, False)
    term = {"attack": "tuning_lab:lower", "eps": 0.4, "metric": "tuning_lab:mean_risk"}
    given = {"select": [term, {"metric": "mean_risk"}], "per_attack": {"lower": {"options": {"share": 0.5}}}}
    trained, _ = tune(block, tmp_path / "out", **given)
    del sys.modules["tuning_lab"]
    table, model, X = trained.tuning, trained.model, trained.validation.X
    moved = X.assign(
        **{name: X[name] - 0.2 * trained.train.X[name].std(ddof=0) for name in X.select_dtypes(float)}
    )
    assert table.query("chosen")["lower_mean_risk_0.4"].item() == pytest.approx(model.predict(moved).mean())
    assert table["chosen"].argmax() == (table["lower_mean_risk_0.4"] + table["clean_mean_risk"]).argmin()
    assert planned(**given).has_plugins and not planned("sweep", **given).has_plugins
    pretend(monkeypatch, None)
    with pytest.raises(InputError, match='"mean_risk" describes a model'):
        planned(**given)


def test_a_list_of_grids_without_select_is_cross_validated(block, tmp_path):
    own = {"options": {"alpha": 1e5}, "grid": [{}, {"alpha": [1], "ties": ["breslow"]}], "folds": 2}
    trained, _ = tune(block, tmp_path, per_method={"cox": own})
    assert list(trained.tuning) == ["alpha", "ties", "ibs", "chosen"]
    assert trained.tuning["ibs"].argmin() == 1 and (trained.model.alpha, trained.model.ties) == (1, "breslow")
    assert list(json.loads((tmp_path / "tuning.json").read_bytes())[0]) == [
        "seed",
        "options",
        "ibs",
        "chosen",
    ]


def test_an_older_receipt_opens_its_model_and_an_option_may_share_a_scores_name(block, tmp_path):
    Cox(alpha=2).fit(COHORT.X, COHORT.y).save(tmp_path / "seed-0.safetensors")
    rows = [{"seed": 0, "options": {"ibs": 2}, "ibs": 0.1, "chosen": True}]
    (tmp_path / "tuning.json").write_text(json.dumps(rows))
    trained = Trained(tmp_path, block, {"parameters": {"model": "cox", "folds": 3}}, 0, plugins=False)
    assert trained.model.alpha == 2
    assert trained.tuning.to_dict("records") == [{"ibs_option": 2, "ibs": 0.1, "chosen": True}]


def test_only_a_job_that_selects_is_keyed_on_its_attacks_and_metrics():
    selecting, folded = planned(select=CERTIFIED | {"metric": "auc"}), planned()
    assert list(selecting.code.entries) == ["attack certified", "metric auc", "model cox"]
    assert {"robustsurv.attacks.certified", "robustsurv.metrics.dynamic_auc"} <= selecting.code.sources.keys()
    assert "robustsurv.attacks.strongest" not in selecting.code.sources
    assert (
        list(folded.code.entries) == ["model cox"] and "robustsurv.attacks.sweep" not in folded.code.sources
    )
    plain = {"methods": ["baseline", "cox"]}
    assert planned(**plain, select=CERTIFIED).key == planned(**plain).key
    opted_out = {"cox": BASE["per_method"]["cox"] | {"select": None}}
    assert planned(select=CERTIFIED, per_method=opted_out).key == folded.key
    for select, same in ((CERTIFIED, False), ({"metric": "ibs"}, True)):
        key = planned(select=select).key
        assert planned(select=select, attacks=["fgsm"], metrics=["nll"], eps=[0, 1]).key == key
        assert (planned(select=select, threat={"category_changes": None}).key == key) == same


def test_a_defence_in_any_grid_is_keyed_and_gets_the_threat():
    job = planned(methods=["fgsm"], per_method={"fgsm": {"grid": [{}, {"defence": [None, "pgd"]}]}})
    assert {"defence fgsm", "defence pgd"} <= job.code.entries.keys()
    tried = [(model.defence, model.threat) for model in candidates(job.spec)]
    assert tried == [("fgsm", Threat(eps=0.5)), (None, None), ("pgd", Threat(eps=0.5))]


def test_the_planned_cost_counts_entries_and_only_real_folds():
    one, folded, selecting = planned(per_method={}), planned(), planned(select={"metric": "ibs"})
    fit = (folded.cost - selecting.cost) / 6
    assert selecting.cost - one.cost == pytest.approx(2 * fit) and fit > 0
    assert selecting.cost < planned(select=CERTIFIED).cost < folded.cost


@pytest.mark.parametrize(
    ("own", "message"),
    [
        ({"select": {"metric": "tied_pairs"}}, 'cox.select: "tied_pairs" describes a model'),
        ({"select": CERTIFIED | {"weight": -1}}, "cox.select.weight: .*greater than 0"),
        ({"select": CERTIFIED | {"attack": "certifed"}}, 'Did you mean "certified"'),
        ({"select": CERTIFIED | {"attack": "lab.py:f"}}, "cox.select: .*not of the form module:name"),
        ({"select": {"metric": "concordence"}}, 'Did you mean "concordance"'),
        ({"select": {"metrics": "ibs"}}, 'Did you mean "metric"'),
        ({"select": {"metric": "ibs", "eps": 0.5}}, "eps 0.5 needs an attack"),
        ({"select": {"metric": "ibs", "attack": "fgsm"}}, "say at which eps"),
        (
            {"select": [{"metric": "concordance"}, CERTIFIED | {"eps": 0}]},
            '"clean_concordance" is listed twice',
        ),
        ({"select": "concordance"}, "give a term such as"),
        ({"select": []}, "give a term such as"),
        ({"select": CERTIFIED, "folds": 3}, "folds has no effect"),
        ({"select": CERTIFIED, "grid": {}}, "select chooses from a grid"),
        ({"grid": [{"alpha": 3}]}, r"cox.grid: .*as in alpha: \[3\]"),
        ({"grid": {"alpha": []}}, "one or more values"),
        ({"grid": [0.1, 3]}, "give values by option"),
    ],
)
def test_a_bad_search_is_refused_before_planning(own, message):
    with pytest.raises(InputError, match=message):
        validate(BASE | {"per_method": {"cox": BASE["per_method"]["cox"] | own}})


def test_what_cannot_be_selected_is_refused_before_any_job():
    with pytest.raises(InputError, match="select: none of the methods has a grid"):
        validate(BASE | {"select": CERTIFIED, "methods": ["baseline"]})
    with pytest.raises(InputError, match="folds has no effect"):
        validate(BASE | {"select": CERTIFIED, "per_method": {"cox": {"grid": {"alpha": [1]}, "folds": 3}}})
    with pytest.raises(InputError, match='"d_calibration" has no certificate'):
        check_training(planned(select=CERTIFIED | {"metric": "d_calibration"}).spec, "zinc/cox")
    with pytest.raises(InputError, match='Did you mean "alpha"'):
        check_training(planned(per_method={"cox": {"grid": [{}, {"alpah": [1]}]}}).spec, "zinc/cox")


def test_a_methods_registered_options_yield_to_the_users(monkeypatch):
    monkeypatch.setitem(registry.METHODS, "cox", Method("cox", options={"alpha": 7, "ties": "breslow"}))
    assert planned(per_method={}).spec.options == {"alpha": 7, "ties": "breslow"}
    own = {"options": {"ties": "efron"}, "grid": [{}, {"alpha": [2]}]}
    tried = [(model.alpha, model.ties) for model in candidates(planned(per_method={"cox": own}).spec)]
    assert tried == [(7, "efron"), (2, "efron")]


def test_the_tuned_preset_gives_every_method_four_trials_and_the_leaderboards_objective():
    parameters = validate(read_parameters(WORKFLOW, "tuned", ["datasets=[zinc]"]))
    left_out = set(read_parameters(WORKFLOW)["methods"]) - set(parameters.methods)
    assert left_out == {"sawar_tuned", "cox_clipped", "additive_clipped"}  # its sawar; the faults' baselines
    eps = np.array(parameters.eps)
    weights = np.trapezoid(np.eye(len(eps)), eps) / parameters.training.eps
    labels = ["clean_concordance", *(f"certified_concordance_{each:g}" for each in eps[1:])]
    jobs = plan.make_plan(parameters, Path("results")).benchmark
    no_options = "kaplan_meier", "cox_split"
    specs = [job.spec for job in jobs if job.rule == "train" and job.spec.method not in no_options]
    assert len(specs) == len(parameters.methods) - 2
    (tuned,) = (
        job.spec
        for job in plan.make_plan(
            validate(read_parameters(WORKFLOW, None, ["datasets=[zinc]", "methods=[sawar_tuned]"])),
            Path("results"),
        ).models[2:]
    )
    assert tuned.tuning == next(spec.tuning for spec in specs if spec.method == "sawar")
    for spec in specs:
        check_training(spec, "zinc/cox")
        assert spec.entries[0] == {} and len(spec.entries) == 4
        assert len({repr(model.get_params()) for model in candidates(spec)}) == 4
        weighed = {each.label: each.weight for each in spec.tuning.criteria}
        assert weighed == pytest.approx(dict(zip(labels, weights, strict=True)))
