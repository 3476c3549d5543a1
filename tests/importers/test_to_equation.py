"""A fitted model's equation gives that model's risks, by hand and through `from_equation`."""

import html
import io
import math
import re

import numpy as np
import pandas as pd
import pytest
from ruamel.yaml import YAML

from robustsurv import Threat, assess, from_equation, load, read_patients, to_equation, update, validate
from robustsurv.cli import main
from robustsurv.errors import InputError, UnsupportedError
from robustsurv.importers.equations import exporting
from robustsurv.importers.equations.terms import roundest
from robustsurv.models import AdditiveCox, CauseSpecific, ClippedCox, Cox, KaplanMeier, SplitCox

pytestmark = pytest.mark.filterwarnings("ignore::robustsurv.data.new_rows.ExtrapolationWarning")

TIMES = [0.5, 2]
THREAT = Threat(tolerance={"age": 1, "marker": "10%"})
MODELS = {
    "cox": Cox(),
    "median": Cox(impute="median", scale="minmax"),
    "omit": Cox(defence="omit", threat=Threat(tolerance={"marker": 1})),
    "clipped": ClippedCox(),
    "split": SplitCox(),
    "smooth": AdditiveCox(),
    "unclipped": AdditiveCox(clip=False, impute="mean"),
    "steps": AdditiveCox(defence="separation", threat=THREAT, quick=True),
    "splines": Cox(formula="rcs(age, 4) + ns(log(marker), df=3) * stage + strata(flag)"),
    "bases": Cox(formula="bs(age, df=5) + bs(marker, df=4, extrapolation='extend') + poly(grade, 2)"),
    "arithmetic": Cox(
        formula="scale(age) * log2(marker + 1) + I(age > 60) + I(round(marker / age, 1)) + min(age**2, 4000)"
        " + I(stage == 'i'):flag + strata(stage) + strata(graded)",
        impute="regression",
    ),
}


def cohort(rows=300, seed=0):
    """With a bend, a skewed number, a flag, a number that a category spells out, and gaps."""
    rng = np.random.default_rng(seed)
    age, grade = rng.normal(60, 10, rows).round(), rng.integers(1, 4, rows)
    marker = np.exp(rng.normal(age / 30, 0.8))
    stage = np.array(["i", "ii", "iii"])[np.digitize(age + rng.normal(0, 8, rows), [55, 65])]
    X = pd.DataFrame({"age": age, "marker": marker, "flag": rng.integers(0, 2, rows), "stage": stage})
    hazard = 0.3 * np.exp(
        ((age - 55) / 20) ** 2 + 0.5 * np.log(marker / 8) + 0.3 * (stage == "i") + grade / 4
    )
    time, end = rng.exponential(1 / hazard), rng.uniform(1, 5, rows)
    X = X.mask(rng.random(X.shape) < 0.05).assign(grade=grade, graded=pd.Categorical(grade))
    return X, pd.DataFrame({"time": np.minimum(time, end), "event": time < end})


def content(text):
    return YAML(typ="safe").load(text)


def patients(X, stated, rows=3000):
    """Real rows, in which cells are moved anywhere in the ranges, onto their ends and cuts, or taken away."""
    rng = np.random.default_rng(1)
    found = X.sample(rows, replace=True, random_state=0, ignore_index=True)
    for name, ends in stated["ranges"].items():
        bands = " ".join(stated.get("tables", {}).get(f"{name}_term", ()))
        special = rng.choice([*ends, *map(float, re.findall(r"-?[\d.]+", bands))], rows)
        found[name] = np.choose(rng.integers(0, 3, rows), [found[name], special, rng.uniform(*ends, rows)])
    return found.mask(rng.random(found.shape) < 0.15)


@pytest.fixture(scope="module")
def smooth():
    X, y = cohort()
    model = AdditiveCox().fit(X, y)
    return X, model, to_equation(model, TIMES)


@pytest.mark.parametrize("name", MODELS)
def test_any_patient_in_the_ranges_gets_the_models_risk(name):
    X, y = cohort()
    model = MODELS[name].fit(X, y)
    text = to_equation(model, TIMES)
    rows = pd.concat([X, patients(X, content(text))])
    gap = from_equation(text).predict_survival(rows, TIMES) - model.predict_survival(rows, TIMES)
    assert np.abs(gap).max() <= 0.001
    assert {"mean": "mean", "median": "median"}.get(model.impute, "regression") in content(text)["imputation"]
    assert name != "omit" or "marker" not in text


def test_it_can_be_worked_out_by_hand(smooth):
    """With Python's own arithmetic, and the textbook's conditional mean for the gaps."""
    X, model, text = smooth
    stated = content(text)
    names, entries = list(stated["regression"]), list(stated["regression"].values())
    mean, sd, within = (np.array([each[key] for each in entries]) for key in ("mean", "sd", "within"))
    lower = np.array([each["covariance"] + [0] * (len(names) - k - 1) for k, each in enumerate(entries)])
    covariance = lower + np.tril(lower, -1).T
    rows = X[X.isna().any(axis=1)]
    for (_, row), expected in zip(rows.iterrows(), model.predict_survival(rows, [2])[:, 0], strict=True):
        parts = [name.partition("=") for name in names]
        known = np.array([pd.notna(row[column]) for column, _, _ in parts])
        x = np.array(
            [str(row[column]) == level if level else row[column] for column, _, level in parts], float
        )
        z = ((x.clip(*within.T) - mean) / sd)[known]
        guess = mean + sd * (covariance[:, known] @ np.linalg.solve(covariance[np.ix_(known, known)], z))
        values = dict(zip(names, np.where(known, x, guess.clip(*within.T)), strict=True))
        for column, levels in stated["levels"].items():
            likeliest = max(levels, key=lambda level: guess[names.index(f"{column}={level}")])
            values[column] = str(row[column]) if pd.notna(row[column]) else likeliest
        values |= {name: table.get for name, table in stated["tables"].items()}
        for name, formula in {**stated["let"], "risk": stated["risk"]}.items():
            values[name] = eval(f"({formula})", values)
        assert stated["baseline_survival"][2] ** math.exp(values["risk"]) == pytest.approx(
            expected, abs=0.001
        )


def test_bands_follow_the_imputed_values_also_with_rows_and_after_saving(smooth, tmp_path):
    X, model, text = smooth
    rows = X[X.isna().any(axis=1)].iloc[:20]
    from_equation(text, X).save(tmp_path / "model")
    for equation in (from_equation(text), load(tmp_path / "model")):
        band = equation.band(equation.region(rows, THREAT))
        low, high = band.high.survival(np.array([2.0])), band.low.survival(np.array([2.0]))
        own = model.band(model.region(rows, THREAT))
        assert low == pytest.approx(own.high.survival(np.array([2.0])), abs=0.003)
        for years, share in [(-1, 0.9), (1, 1.1), (-1, 1.1), (1, 0.9)]:
            moved = rows.assign(age=rows["age"] + years, marker=rows["marker"] * share)
            survival = equation.predict_survival(moved, [2])
            assert ((low <= survival) & (survival <= high)).all()


def test_it_holds_no_patients_value(smooth):
    X, _, text = smooth
    written = np.array([float(each) for each in re.findall(r"\d+\.\d+", text)])
    assert not np.isclose(written[:, None], X["marker"].dropna(), rtol=1e-6, atol=0).any()
    ranges = content(text)["ranges"]
    assert (ranges["flag"], ranges["grade"]) == ([0, 1], [1, 3])
    for name in ("age", "marker"):
        assert 0 < ranges[name][0] < X[name].min() < X[name].max() < ranges[name][1]
        assert all(float(f"{end:.1g}") == end for end in ranges[name])


def test_a_value_on_a_large_cut_lies_below_it():
    equation = from_equation({"risk": "t(x)", "tables": {"t": {"<=2e12": 0, ">2e12": 1}}})
    assert equation.predict(pd.DataFrame({"x": [2e12, np.nextafter(2e12, np.inf)]})).tolist() == [0, 1]


def test_odd_names_and_levels_stay_text():
    X, y = cohort()
    X = X.assign(stage=X["stage"].map({"i": "010", "ii": 'a: "b"', "iii": "größer"}))
    X.columns = ["lambda", "lambda_term", "2 + x", "risk", "年", "log"]
    model = AdditiveCox().fit(X, y)
    gap = from_equation(to_equation(model, [1])).predict_survival(X, [1]) - model.predict_survival(X, [1])
    assert np.abs(gap).max() <= 0.001


@pytest.mark.parametrize(("decimals", "formula"), [(1, None), (9, "age * flag + log(marker)")])
def test_an_incidence_with_and_without_tied_times(decimals, formula):
    X, y = cohort(150)
    codes = y["event"] * np.random.default_rng(0).integers(1, 3, len(y))
    model = CauseSpecific(Cox(formula=formula)).fit(
        X, pd.DataFrame({"time": y["time"].round(decimals), "event": codes})
    )
    text = to_equation(model, TIMES, cause=2)
    rows = patients(X, content(text))
    gap = from_equation(text).predict_incidence(rows, TIMES) - model.predict_incidence(rows, TIMES, 2)
    assert np.abs(gap).max() <= 0.001


def test_an_incidence_stays_one_in_validation_update_and_prediction(tmp_path, capsys):
    X, y = cohort(150)
    table = (
        X[["age"]]
        .fillna(60)
        .assign(time=y["time"].round(1) + 0.1, status=y["event"] * (1 + np.arange(150) % 3 // 2))
    )
    model = CauseSpecific(Cox()).fit(
        table[["age"]], table.rename(columns={"status": "event"})[["time", "event"]]
    )
    equation = from_equation(to_equation(model, [1]))
    outcome = {"time": "time", "event": "status", "at": 1, "event_values": [1]}
    with pytest.raises(InputError, match="is said to compete"):
        validate(equation, table.replace({"status": {2: 0}}), **outcome)
    updated = update(equation, table, **outcome, competing_values=[2])
    assert not any("one kind of event" in each for each in updated.findings.cautions)
    assert updated.model.document.incidence
    updated.model.save(tmp_path / "model")
    table.to_csv(tmp_path / "rows.csv", index=False)
    assert main(["predict", str(tmp_path / "model"), str(tmp_path / "rows.csv")]) == 0
    printed = capsys.readouterr()
    assert "the probability of each cause" not in printed.err
    risks = pd.read_csv(io.StringIO(printed.out)).filter(like="incidence").iloc[:, 0]
    assert risks.to_numpy() == pytest.approx(updated.model.predict_incidence(table, [1])[:, 0], abs=1e-3)


def test_the_cohorts_ranges_prove_no_more_than_they_do_for_the_model():
    X, y = cohort(150)
    model = Cox().fit(X[["age", "marker"]], y)
    text = to_equation(model, TIMES)
    assert from_equation(text).schema_.stated_ranges == model.schema_.stated_ranges == {}
    assert set(from_equation(content(text) | {"learnt_ranges": False}).schema_.stated_ranges) == {
        "age",
        "marker",
    }


def test_what_cannot_be_written_says_why():
    X, y = cohort(60)
    wide = pd.DataFrame(np.random.default_rng(0).normal(size=(60, 600))).add_prefix("gene")
    for model, rows, reason in [
        (KaplanMeier(), X, "Only Cox and additive"),
        (Cox(impute="knn"), X, "nearest training rows"),
        (Cox(defence="omit"), X[["age"]], "uses no input"),
        (Cox(formula="age + strata(grade) + strata(graded)"), X, "lacked a combination"),
        (Cox(alpha=100), wide, "over 500 terms"),
        (Cox(alpha=100, impute="regression"), wide.iloc[:, :100], "regression on 100"),
    ]:
        with pytest.raises(UnsupportedError, match=reason):
            to_equation(model.fit(rows, y), TIMES)


def test_an_equation_that_misses_is_not_given(smooth, monkeypatch):
    monkeypatch.setattr(exporting, "_SCORE_ERROR", 0.1)
    with pytest.raises(UnsupportedError, match="would miss a patient's risk"):
        to_equation(smooth[1], TIMES)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda stated: stated["regression"].popitem(), "an entry for each number"),
        (lambda stated: stated["regression"]["marker"].update(covariance=[1]), "which makes 2"),
        (lambda stated: stated["regression"]["marker"].update(covariance=[2, 1]), "not positive definite"),
        (lambda stated: stated["regression"]["age"].update(sd=0), "regression: age: sd"),
        (lambda stated: stated["if_missing"].update(age=60), "fills every gap"),
        (lambda stated: stated.update(readings={"age": {"mising": [9]}}), "readings: age: mising"),
        (lambda stated: stated.update(readings={"age": {"decimal": ";"}}), "decimal must be"),
        (lambda stated: stated.update(readings={"aeg": {"missing": [9]}}), "readings: .*aeg"),
    ],
)
def test_a_mistake_in_the_new_keys_is_named(smooth, change, message):
    change(stated := content(smooth[2]))
    with pytest.raises(InputError, match=message):
        from_equation(stated)


def test_the_roundest_number_lies_in_its_interval():
    rng = np.random.default_rng(0)
    for value, room in zip(rng.normal(0, 100, 300), 10 ** rng.uniform(-12, 2, 300), strict=True):
        assert abs(roundest(value, room) - value) <= room * (1 + 1e-3)
    assert [roundest(62.447, room) for room in (100, 3, 0.5, 0.05, 0)] == [0, 60, 62, 62.4, 62.447]


def test_the_assessed_file_is_read_alike_by_the_equation(tmp_path):
    X, y = cohort(200)
    table = X[["age", "marker", "flag", "stage"]].assign(years=y["time"].round(3), died=1 * y["event"])
    table["age"], table["stage"] = table["age"].fillna(999), table["stage"].str.upper()
    table.loc[:5, "stage"] = "<b>3"
    table.to_csv(file := tmp_path / "cohort.csv", index=False)
    outcome = {"time": "years", "event": "died", "at": 1.5}
    reading = {"missing": ["age=999"], "recode": {"stage": {"<b>3": "III"}}}
    page = assess(file, methods=["additive"], cores=1, **outcome, **reading).write(tmp_path / "made")
    equation, model = from_equation(page.parent / "equation.yaml"), load(page.parent / "model")

    assert equation.risk_times == [1, 1.5, 2]
    assert (equation.time_unit_, equation.outcome_name) == ("years", '"died"')
    assert equation.document.levels == {"flag": ["0", "1"], "stage": ["I", "II", "III"]}
    expected = model.predict_survival(read_patients(file, model), [1.5])
    for rows in (read_patients(file, equation), table):
        for each in (equation, from_equation(page.parent / "equation.yaml", table)):
            assert each.predict_survival(rows, [1.5]) == pytest.approx(expected, abs=0.001)
    risk = validate(page.parent / "equation.yaml", file, **outcome).performance.predicted_risk
    assert risk == pytest.approx(1 - expected.mean(), abs=0.001)
    printed = "\n".join(re.findall(r"<pre>(.*?)</pre>", page.read_text(), re.DOTALL))
    assert (page.parent / "equation.yaml").read_text() in html.unescape(printed)
    assert "<b>3" not in printed
