import pytest

from robustsurv.data.time_units import as_unit, days_in, unit_in_name
from robustsurv.errors import InputError


def test_a_name_gives_a_unit_only_if_it_states_one_plainly():
    stated = {
        "os_months": "months",
        "rfs.days": "days",
        "futimeYears": "years",
        "OS_MONTHS": "months",
        "Follow-up (wks)": "weeks",
        "survmonths": "months",
        "days_to_death": "days",
        "five_year_os_days": "days",
    }
    assert {name: unit_in_name(name) for name in stated} == stated
    for name in ("time", "d.time", "hr_time", "time_5years", "days_or_months", "mortality", "", None):
        assert unit_in_name(name) is None, name


def test_spellings_of_a_unit_agree_and_other_words_are_kept():
    assert [as_unit(word) for word in ("Year", " yrs", "d", "MONTHS", "Cycles")] == [
        *("years", "years", "days", "months", "Cycles")
    ]
    assert days_in("year") == 12 * days_in("months") == 365.25
    assert days_in("cycles") is None and days_in(None) is None
    with pytest.raises(InputError, match="empty"):
        as_unit(" ")
