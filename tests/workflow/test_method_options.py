import pytest

from robustsurv.benchmark.parameters import validate
from robustsurv.errors import InputError
from robustsurv.methods.candidates import check_method
from robustsurv.methods.definition import MethodDefinition, Tuning


def check(model, grid=None, **given):
    tuning = grid and Tuning(grids=[grid])
    check_method(MethodDefinition(method="mine", model=model, tuning=tuning, **given), "zinc/mine")


def test_a_grid_may_compare_a_defence_with_none():
    check("exponential", options={"threat": {"eps": 0.2}}, grid={"defence": [None, "pgd"]})
    with pytest.raises(InputError, match=r"zinc/mine: .*no effect without a defence"):
        check("exponential", options={"threat": {"eps": 0.2}})


@pytest.mark.parametrize(
    ("name", "value", "parameter"),
    [("scale", None, "data.scale"), ("random_state", 1, "seeds")],
)
def test_an_option_that_the_split_decides_is_refused(name, value, parameter):
    for given in ({"options": {name: value}}, {"grid": {name: [value]}}):
        with pytest.raises(InputError, match=f"Set {parameter} instead"):
            check("cox", **given)


def test_a_method_may_impute_in_its_own_way_but_no_entry_of_its_grid():
    check("cox", options={"impute": "regression"})
    with pytest.raises(InputError, match=r"regresion.*regression"):
        check("cox", options={"impute": "regresion"})
    with pytest.raises(InputError, match="Set it under options instead"):
        check("cox", grid={"impute": ["mean"]})


@pytest.mark.parametrize(
    ("model", "defence", "message"),
    [
        ("additive", "pgd", 'takes only its own defence "separation", and not "pgd"'),
        ("boosting", "omit", "boosting is not a network, so it takes no defence"),
        ("exponential", "omit", 'only cox can take "omit". A network takes noise'),
        ("exponential", "pdg", 'unknown defence "pdg"'),
    ],
)
def test_a_defence_of_another_model_is_not_called_unknown(model, defence, message):
    run = {"datasets": ["zinc"], "seeds": 1, "attacks": ["fgsm"], "eps": [0], "metrics": ["ibs"]}
    with pytest.raises(InputError, match=rf"per_method\.x\.defence: .*{message}"):
        validate(run | {"methods": ["x"], "per_method": {"x": {"model": model, "defence": defence}}})
