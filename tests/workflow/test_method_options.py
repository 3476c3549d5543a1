import pytest

from robustsurv.benchmark.stages.train import check_method
from robustsurv.errors import InputError

THREATENED = {"model": "exponential", "options": {"threat": {"eps": 0.2}}}


def test_a_grid_may_compare_a_defence_with_none():
    check_method(THREATENED | {"grid": {"defence": [None, "pgd"]}})
    with pytest.raises(InputError, match="no effect without a defence"):
        check_method(THREATENED)


@pytest.mark.parametrize(
    ("name", "value", "parameter"),
    [("impute", "mean", "data.impute"), ("scale", None, "data.scale"), ("random_state", 1, "seeds")],
)
def test_an_option_that_the_split_decides_is_refused(name, value, parameter):
    for given in ({"options": {name: value}}, {"options": {}, "grid": {name: [value]}}):
        with pytest.raises(InputError, match=f"Set {parameter} instead"):
            check_method({"model": "cox", **given})
