"""Columns that follow from another, and the tolerances that they rule out."""

import numpy as np
import pandas as pd
import pytest
from scipy.interpolate import BSpline

from robustsurv import Preprocessor, Threat, load
from robustsurv.cli import main
from robustsurv.data.moves import encode_threat
from robustsurv.data.simulation import simulate
from robustsurv.errors import InputError
from robustsurv.models import Cox

FORMS = [
    ("the square", lambda x: x**2),
    ("a centred square", lambda x: (x - 50) ** 2 / 100),
    ("the cube", lambda x: (x / 10) ** 3),
    ("the log", np.log),
    ("log(1 + x)", np.log1p),
    ("the square root", np.sqrt),
    ("the reciprocal", lambda x: 100 / x),
    ("a copy in other units", lambda x: 88.4 * x + 3),
    ("a function", lambda x: (x - 70).clip(min=0) ** 3),
    ("a function", lambda x: np.nan_to_num(BSpline.basis_element([10, 30, 50, 70, 95], False)(x))),
    ("a band", lambda x: x // 20),
    ("a band", lambda x: 1.0 * (x >= 65)),
    ("a band", lambda x: (x < 25) | (x > 70)),
    ("a band", lambda x: np.array(["young", "middle", "aged"])[np.digitize(x, [30, 60])]),
]


def table(rows, seed=0):
    random = np.random.default_rng(seed)
    age = random.uniform(2, 90, rows)
    others = {"weight": age + random.normal(0, 8, rows), "sex": random.choice(["f", "m"], rows)}
    return pd.DataFrame({"age": age, **others})


def pairs(frame):
    return Preprocessor().fit(frame).derived_


@pytest.mark.parametrize(("relation", "form"), FORMS)
def test_each_relation_is_found_also_when_rounded_or_with_gaps(relation, form):
    frame = table(400)
    frame["made"] = form(frame["age"].to_numpy())
    assert pairs(frame) == [("made", relation, "age")]
    gaps = np.random.default_rng(1).random(frame.shape) < 0.25
    for stored in (frame.round({"made": 2}), frame.round({"age": 0, "made": 2}), frame.mask(gaps)):
        assert [{pair.column, pair.source} for pair in pairs(stored)] == [{"made", "age"}]


def test_a_small_table_a_rare_flag_and_a_wide_sorted_table():
    small, large = table(30), table(1000)
    assert pairs(small.assign(made=np.log(small["age"]).round(1))) == [("made", "the log", "age")]
    assert pairs(large.assign(made=large["age"].rank() > 995)) == [("made", "a band", "age")]
    # The oldest two might share a flag by chance.
    assert pairs(large.assign(made=large["age"].rank() > 998)) == []
    wide = pd.DataFrame(np.random.default_rng(0).normal(size=(300, 300))).add_prefix("x").sort_values("x7")
    assert pairs(wide.assign(made=wide["x7"] ** 2)) == [("made", "the square", "x7")]


def test_a_band_with_a_few_mistakes_is_one_but_a_strong_association_is_not():
    frame = table(600)
    frame["old"] = (frame["age"] >= 65) ^ (frame.index % 100 == 0)
    frame["retired"] = frame["age"] + np.random.default_rng(1).normal(0, 5, 600) > 50
    assert pairs(frame) == [("old", "a band, in all but a few rows,", "age")]


def test_columns_that_are_only_related_are_no_pairs():
    for seed in range(40):
        random, rows = np.random.default_rng(seed), (30, 300)[seed % 2]
        z, smokes = random.normal(size=rows), random.random(rows) < 0.5
        columns = {f"close{k}": z + 0.2 * random.normal(size=rows) for k in range(3)}
        columns |= {f"rare{k}": 1.0 * (np.arange(rows) == k) for k in range(5)}
        columns |= {f"count{k}": random.poisson(0.3, rows) for k in range(3)}
        columns |= {
            "likely": z + random.normal(size=rows) > 0,
            "label": random.choice(list("abcdefgh"), rows),
        }
        # Never both above 0, which also is a monotone relation.
        columns |= {"cigars": smokes * random.exponential(size=rows), "quit": ~smokes * random.random(rows)}
        assert pairs(pd.DataFrame(columns)) == []


def test_a_named_tolerance_stops_until_the_partner_is_fixed(tmp_path):
    cohort = simulate(150)
    X = cohort.X[["x0", "x1"]].assign(squared=cohort.X["x0"] ** 2)
    Cox().fit(X, cohort.y).save(tmp_path / "model")
    model = load(tmp_path / "model")
    for tolerance in ({"x0": 0.1}, {"squared": "10%"}, {"x0": 0.1, "squared": 0.1}):
        with pytest.raises(InputError, match=r'"squared" is the square of "x0".*from_lifelines.*fixed=\['):
            model.survival_bounds(X, [0.5], Threat(tolerance=tolerance))
    for threat in (
        Threat(eps=0.1),
        Threat(tolerance={"x1": 1}),
        Threat(tolerance={"x0": 1}, fixed="squared"),
    ):
        low, high = model.survival_bounds(X, [0.5], threat)
        assert (low < high).all()


def test_twins_move_as_one_and_an_older_file_knows_no_pairs():
    frame = table(200)
    frame["grade"] = np.random.default_rng(0).integers(1, 5, 200)
    frame = frame.assign(level=frame["grade"].astype("category"), months=12 * frame["age"])
    fitted = Preprocessor().fit(frame)
    assert encode_threat(Threat(tolerance={"grade": 1}), fitted, frame).levels.free.any()
    content, arrays = fitted.state()
    assert content["learnt"].pop("derived") == [("months", "a copy in other units", "age")]
    assert Preprocessor.from_state(content, arrays).derived_ == []


def test_assess_stops_before_any_job(tmp_path, capsys):
    frame, y = table(150).round(1), simulate(150).y
    frame.assign(**{"log age": np.log(frame["age"]).round(3)}, time=y["time"], died=y["event"]).to_csv(
        tmp_path / "cohort.csv", index=False
    )
    options = ["--time", "time", "--event", "died", "--tolerance", "age=2", "--dir", str(tmp_path / "out")]
    assert main(["assess", str(tmp_path / "cohort.csv"), *options]) != 0
    said = capsys.readouterr().err
    assert "--drop 'log age'" in said and "--fixed 'log age'" in said and not (tmp_path / "out").exists()
