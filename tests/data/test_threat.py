import numpy as np
import pandas as pd
import pytest

from robustsurv import Preprocessor, Threat
from robustsurv.bounds.categories import LevelEncoding
from robustsurv.data.moves import encode_threat
from robustsurv.errors import InputError

FRAME = pd.DataFrame(
    {
        "age": [40, 50, np.nan, 90],
        "score": [3, 4, 5, 7],
        "grade": pd.Categorical([3, 4, 5, 7]),
        "sex": ["f", "m", None, "f"],
    }
)


def moves(threat, scale="standard"):
    """The moves, and the distances down and up as tables in the columns' own units."""
    preprocessor = Preprocessor(scale=scale).fit(FRAME)
    found = encode_threat(threat, preprocessor, FRAME)
    names = preprocessor.get_feature_names_out()
    below, above = (
        pd.DataFrame(d * preprocessor.divisor_, columns=names) for d in (found.below, found.above)
    )
    return found, below, above


@pytest.mark.parametrize("scale", ["standard", "minmax"])
def test_the_ball_is_in_standard_deviations_and_leaves_imputed_values_alone(scale):
    found, below, above = moves(Threat(eps=0.5, category_changes=None), scale)
    assert found.levels is None
    assert below.equals(above)
    np.testing.assert_allclose(below["score"], 0.5 * FRAME["score"].std(ddof=0))
    assert (below["age"] > 0).tolist() == (below["sex=f"] > 0).tolist() == [True, True, False, True]


def test_tolerances_are_in_own_units_and_stop_at_the_valid_range():
    _, below, above = moves(Threat(tolerance={"age": "10%"}, ranges={"age": (38, 85)}))
    np.testing.assert_allclose(below["age"], [2, 5, 0, 9])
    np.testing.assert_allclose(above["age"], [4, 5, 0, 0])
    assert not below.drop(columns="age").any().any()


def test_a_number_and_its_category_move_as_one():
    found, below, _ = moves(Threat(tolerance={"score": 1}))
    assert not below.any().any()
    assert found.levels.uncounted[:, 2:6].tolist() == [[0, 1, 0, 0], [1, 0, 1, 0], [0, 1, 0, 0], [0, 0, 0, 0]]
    assert not found.levels.counted.any()
    preprocessor = Preprocessor().fit(FRAME)
    x = preprocessor.transform(FRAME)
    changed = x[0]
    columns, values = LevelEncoding.of(found.levels.encoding).written(3)
    changed[columns] = values
    np.testing.assert_allclose(changed, preprocessor.transform(FRAME.assign(score=4, grade=4))[0])


@pytest.mark.parametrize("twin", ["score", "grade"])
def test_fixing_either_twin_fixes_both(twin):
    found, below, _ = moves(Threat(eps=5, fixed=[twin], category_changes=1))
    assert not below["score"].any()
    assert not (found.levels.uncounted | found.levels.counted)[:, :6].any()
    assert found.levels.counted[:, 6:].tolist() == [[0, 1], [1, 0], [0, 0], [0, 1]]


def test_at_eps_zero_nothing_moves():
    found, below, _ = moves(Threat(eps=1, tolerance={"age": "5%"}, category_changes=2).scaled(0))
    assert found.levels is None
    assert not below.any().any()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"eps": -0.1}, "eps must be"),
        ({"eps": float("nan")}, "eps must be"),
        ({"tolerance": {"age": "ten"}}, 'tolerance of "age"'),
        ({"tolerance": {"age": "-1%"}}, 'tolerance of "age"'),
        ({"tolerance": {"agee": 1}}, 'Did you mean "age"'),
        ({"tolerance": {"sex": 1}}, "categorical"),
        ({"tolerance": {"age": 1}, "fixed": ["age"]}, "fixed and also"),
        ({"ranges": {"age": (5, 1)}}, 'range of "age"'),
        ({"category_changes": 0.5}, "whole number"),
    ],
)
def test_a_bad_threat_is_refused(options, message):
    with pytest.raises(InputError, match=message):
        moves(Threat(**options))
