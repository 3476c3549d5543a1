"""Columns that follow from others, and the tolerances that they rule out."""

from itertools import product

import numpy as np
import pandas as pd
import pytest
from scipy.interpolate import BSpline

from robustsurv import Preprocessor, Threat, from_equation, load
from robustsurv.cli import main
from robustsurv.data.derived.search import DerivedColumnError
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


COMBINED = {
    "body mass index": ("product", lambda a, b, c: (a / (b / 100) ** 2).round(1)),
    "ratio": ("product", lambda a, b, c: a / b),
    "change in percent": ("product", lambda a, b, c: (100 * (b - a) / b).round(1)),
    "product": ("product", lambda a, b, c: a * b),
    "difference": ("sum", lambda a, b, c: b - a),
    "weighted mean": ("sum", lambda a, b, c: ((a + 2 * b) / 3).round()),
}


def measured(rows, seed=0):
    random = np.random.default_rng(seed)
    height = random.normal(170, 9, rows)
    columns = {"weight": 0.7 * height + random.normal(-43, 12, rows), "height": height}
    return pd.DataFrame(columns | {"pressure": 0.3 * height + random.normal(80, 15, rows)}).round()


@pytest.mark.parametrize(("kind", "form"), COMBINED.values(), ids=COMBINED)
def test_a_column_of_two_others_is_found_also_with_gaps_and_a_slip(kind, form):
    for rows, gaps in ((40, 0), (500, 0.25)):
        frame = measured(rows)
        assert pairs(frame) == []
        frame["made"] = form(*frame.to_numpy().T)
        frame.loc[3, "weight"] *= 10
        found = pairs(frame.mask(np.random.default_rng(1).random(frame.shape) < gaps))
        assert {(each.column, each.source) for each in found} == {("made", "weight"), ("made", "height")}
        assert rows < 100 or kind in found[0].relation


def test_a_sum_of_short_scales_and_a_product_with_a_flag_are_found():
    frame = measured(200).assign(t=np.arange(200) % 3 + 1, n=np.arange(200) // 70, old=np.arange(200) % 2)
    assert {each.source for each in pairs(frame.assign(z=frame["t"] + frame["n"]))} == {"t", "n"}
    found = pairs(frame.assign(z=(frame["weight"] - 70.5) * frame["old"]))
    assert {each.source for each in found if each.column == "z"} == {"weight", "old"}


def test_a_total_of_several_items_is_found():
    items = pd.DataFrame(np.random.default_rng(0).integers(1, 6, (200, 4))).add_prefix("item")
    found = pairs(items.assign(total=items.iloc[:, :3].sum(axis=1)))
    assert [each.source for each in found] == ["item0", "item1", "item2"]


def test_a_tolerance_on_a_part_is_refused_with_advice_that_is_accepted():
    frame, y = measured(200).assign(bmi=lambda t: t["weight"] / t["height"] ** 2), simulate(200).y
    models = Cox().fit(frame, y), from_equation({"risk": "0.1 * weight + 0.01 * height - 900 * bmi"})
    for model, moved in product(
        models, (["weight"], ["bmi"], ["weight", "height"], ["weight", "height", "bmi"])
    ):
        tolerance = dict.fromkeys(moved, "1%")
        with pytest.raises(DerivedColumnError, match="product or ratio") as raised:
            model.risk_bounds(frame, Threat(tolerance=tolerance))
        advice = raised.value
        kept = {name: size for name, size in tolerance.items() if name not in advice.released}
        model.risk_bounds(frame, Threat(tolerance=kept, fixed=advice.partners))
        Cox().fit(frame.drop(columns=advice.unwanted), y).risk_bounds(frame, Threat(tolerance=kept))
    with pytest.raises(DerivedColumnError):
        models[0].risk_bounds(frame, Threat(tolerance={"weight": 3}, fixed=["height"]))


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
    assert encode_threat(Threat(tolerance={"grade": 1}), fitted, frame).levels.uncounted.any()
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
