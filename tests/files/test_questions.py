"""Where a file can be read in two ways, the reader asks once, and the answer gives the right values."""

import shlex

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from robustsurv.cli import main
from robustsurv.data.catalogue import DATASETS, SOUND
from robustsurv.data.files.questions import DoubtError
from robustsurv.data.survset import load_survset
from robustsurv.errors import InputError

ROWS = 120


@pytest.fixture
def draw():
    return np.random.default_rng(0)


def coded(frame, column, code, every=15):
    return frame.assign(**{column: frame[column].mask(frame.index % every == 3, code)})


def columns_of(error):
    return [question.column for question in error.questions]


@pytest.mark.parametrize("word", ["[Not Available]", "k.A.", "refused"])
def test_a_missing_word_erases_only_itself(read, frame, word):
    gaps = frame.index % 15 == 3
    features = read(coded(coded(frame, "sex", word), "age", word), missing=[word]).features
    assert_array_equal(features["sex"].isna(), gaps)
    assert_array_equal(features["age"].isna(), gaps)
    assert features["stage"].notna().all()


@pytest.mark.parametrize(
    ("column", "code"),
    [
        *(("creatinine", code) for code in (999, 99, 99.9, -1, -9, 88, 50)),
        *(("age", code) for code in (-99, 999, 777, 1000)),
        ("systolic", 9999),
    ],
)
def test_a_code_for_missing_is_asked_about(asked, read, frame, column, code):
    error, cohort = asked(coded(frame, column, code))
    assert columns_of(error) == [column]
    assert_array_equal(cohort.features[column], coded(frame, column, np.nan)[column])
    assert (read(coded(frame, column, code), real={column: code}).features[column] == code).sum() == 8


@pytest.mark.parametrize(
    ("values", "left"),
    [
        ([1, 2, 3, 9], 3),
        ([0, 1, 9], 2),
        ([1, 2, 3, 98, 99], 3),
        ([1, 2, 7, 8, 9], 2),
        ([*range(12), 95, 97, 98, 99], 12),
        ([*range(12), 88, 99, 999, 9999], 12),
        ([*range(20, 40), -1, -7, -8, -9], 20),
    ],
)
def test_codes_among_a_few_values_are_asked_about(asked, frame, draw, values, left):
    assert asked(frame.assign(grade=draw.choice(values, ROWS)))[1].features["grade"].nunique() == left


def test_a_code_for_a_time_is_asked_about(asked, frame):
    error, cohort = asked(coded(frame, "months", 9999))
    assert columns_of(error) == ["months"] and cohort.rows_left_out == 8 and cohort.outcomes.time.max() < 121


def test_heaps_that_are_real_raise_no_question(read, frame, draw):
    honest = frame.assign(
        months=np.where(frame["died"], frame["months"] / 10, 365),
        dose=np.where(draw.random(ROWS) < 0.5, 0, draw.integers(60, 71, ROWS)),
        arm=draw.choice([0, 10, 100], ROWS),
        change=draw.integers(-1, 2, ROWS),
        marker=draw.lognormal(3, 2, ROWS).round(1),
    )
    assert_array_equal(read(honest).features[["dose", "arm", "marker"]], honest[["dose", "arm", "marker"]])


def test_a_code_for_one_column_leaves_the_others(asked, read, frame):
    both = coded(coded(frame, "age", 99), "months", 99, every=50)
    for missing in (["age=99"], {"Age": 99}):
        cohort = read(both, missing=missing)
        assert (cohort.outcomes.time == 99).sum() == 3 and cohort.features["age"].isna().sum() == 8
    error, cohort = asked(both, missing=[99], drop_incomplete=True)
    assert "months" in columns_of(error) and len(cohort.patient) == ROWS
    with pytest.raises(InputError, match='Did you mean "age"'):
        read(both, missing=["aeg=99"])


@pytest.mark.parametrize(
    "name", ["censored", "CNSR", "alive", "is_censored", "Survived", "event_free", "zensiert", "vital_status"]
)
@pytest.mark.parametrize("codes", [{1: 0, 0: 1}, {1: "no", 0: "yes"}])
def test_an_event_column_that_may_be_inverted_is_asked_about(asked, read, frame, name, codes):
    inverted = frame.drop(columns="died").assign(**{name: frame["died"].map(codes)})
    assert_array_equal(asked(inverted, event=name)[1].outcomes.event, frame["died"])
    assert_array_equal(read(inverted, event=name, censor_values=[codes[0]]).outcomes.event, frame["died"])
    assert_array_equal(read(inverted, event=name, event_values=[codes[0]]).outcomes.event, 1 - frame["died"])


def test_every_code_but_0_must_be_accounted_for(read, frame):
    words = frame.assign(died=frame["died"].map({0: "alive", 1: "dead"}))
    words.loc[words.index[words["died"] == "dead"][:3], "died"] = "Deceased"
    with pytest.raises(DoubtError, match='If the event is also "Deceased", and "alive" is censored'):
        read(words, event_values=["dead"])
    said = {"event_values": ["dead", "Deceased"], "censor_values": ["alive"]}
    assert_array_equal(read(words, **said).outcomes.event, frame["died"])
    three = coded(frame.assign(died=2 * frame["died"]), "died", 1)
    assert_array_equal(read(three, event_values=[2], censor_values=[1]).outcomes.event, three["died"] == 2)
    assert_array_equal(read(three, event_values=[1, 2]).outcomes.event, three["died"] > 0)
    with pytest.raises(InputError, match="cannot be both"):
        read(three, event_values=[2], censor_values=[2])


def test_the_label_of_a_numbered_code_counts(asked, read, frame):
    labelled = frame.assign(died=frame["died"].map({1: "0:Dead", 0: "1:Censored"}))
    assert_array_equal(asked(labelled)[1].outcomes.event, frame["died"])
    vital = frame.assign(died=frame["died"].map({1: "1:DECEASED", 0: "0:LIVING"})).rename(
        columns={"died": "vital"}
    )
    assert_array_equal(read(vital, event="vital").outcomes.event, frame["died"])


def test_no_choice_is_put_first_without_evidence(read, frame):
    with pytest.raises(DoubtError, match='your own choice for "died"') as raised:
        read(coded(frame, "age", 999).assign(died=frame["died"].map({1: "A", 0: "B"})))
    assert raised.value.likeliest == {"missing": ["age=999"]}


@pytest.mark.parametrize(
    ("cell", "value"), [("<.01", 0.01), (">10000", 10000), ("85+ years", 85), ("< -2", -2)]
)
def test_a_limit_stands_for_its_number(asked, frame, cell, value):
    assert_array_equal(asked(coded(frame, "age", cell))[1].features["age"], coded(frame, "age", value)["age"])


def test_a_dash_among_grades_is_asked_about(asked, frame, draw):
    grade = draw.integers(4, size=ROWS)
    assert_array_equal(asked(frame.assign(dip=pd.Series(grade).replace(0, "-")))[1].features["dip"], grade)


def test_thousands_that_were_read_as_fractions_cannot_be_waved_through(read, frame, tmp_path):
    days = (frame["months"] * 30).round()
    garbled = frame.assign(months=days.mask(days >= 1000, days / 1000))
    garbled.to_parquet(tmp_path / "a.parquet")
    for content in (garbled, tmp_path / "a.parquet"):
        with pytest.raises(DoubtError, match="export the file again"):
            read(content, decimal=["months=,"])
    assert_array_equal(read(garbled, decimal=["months=."]).outcomes.time, garbled["months"])


def test_a_trial_is_not_the_patient(asked, frame, draw):
    _, cohort = asked(
        frame.drop(columns="patient_id").assign(study_id=[f"S{n}" for n in draw.integers(22, size=ROWS)])
    )
    assert cohort.patient.max() + 1 == ROWS


def test_an_event_column_of_ticks_loses_no_censored_row(asked, frame):
    ticks = frame.assign(died=frame["died"].map({1: "x"}))
    assert_array_equal(asked(ticks, drop_incomplete=True)[1].outcomes.event, frame["died"])


def test_a_time_that_only_the_dead_have_is_refused(read, frame):
    with pytest.raises(InputError, match="last contact"):
        read(frame.assign(months=frame["months"].where(frame["died"] == 1)), drop_incomplete=True)


@pytest.mark.parametrize("levels", [["-", "+"], ["-", "1+", "2+", "3+"], ["\N{EN DASH}", "++", "+"]])
def test_a_minus_beside_a_plus_is_a_level(read, frame, draw, levels):
    column = draw.choice(levels, ROWS)
    assert_array_equal(read(frame.assign(er=column)).features["er"], column)


@pytest.mark.parametrize(
    "levels", [["NA", "EU", "APAC"], ["NA", "Europe", "Asia"], ["-", "weak", "strong"], ["null", "het", "wt"]]
)
def test_a_level_that_looks_missing_is_asked_about(asked, read, frame, draw, levels):
    table = frame.assign(group=draw.choice(levels, ROWS))
    assert_array_equal(asked(table)[1].features["group"], table["group"].str.lower())
    found = read(table, missing={"group": levels[0]}).features["group"]
    assert_array_equal(found.isna(), table["group"] == levels[0])


def test_the_files_own_spelling_of_missing_raises_no_question(read, frame):
    gaps = coded(coded(frame, "stage", np.nan), "sex", np.nan)
    for spelling in ("NA", "-"):
        assert read(gaps.to_csv(index=False, na_rep=spelling)).features["stage"].isna().sum() == 8


@pytest.mark.parametrize("word", ["none", "None", "undetectable", "ND"])
@pytest.mark.parametrize("share", [0.1, 0.7])
def test_a_word_among_numbers_is_asked_about(asked, frame, draw, word, share):
    amount = draw.integers(1, 60, ROWS) * (draw.random(ROWS) > share)
    _, cohort = asked(frame.assign(packs=pd.Series(amount).replace(0, word)))
    assert_array_equal(cohort.features["packs"], amount)


@pytest.mark.parametrize(("tick", "blank"), [("x", ""), ("1", ""), ("yes", "-"), ("\N{CHECK MARK}", "")])
def test_ticks_are_asked_about(asked, frame, draw, tick, blank):
    smokes = draw.random(ROWS) < 0.3
    _, cohort = asked(frame.assign(smoker=np.where(smokes, tick, blank)))
    assert_array_equal(cohort.features["smoker"], np.where(smokes, "yes", "no"))


@pytest.mark.parametrize("written", ["{}%", "{} %", "{} kg/m2", "{}mg", "${}", "{},5 µmol/L", "{} x10^9/L"])
def test_a_unit_beside_every_number_is_read(read, frame, draw, written):
    amount = draw.integers(20, 70, ROWS)
    cohort = read(frame.assign(amount=[written.format(each) for each in amount]))
    assert_array_equal(cohort.features["amount"], amount + 0.5 * (",5" in written))


def test_a_fraction_among_percentages_is_asked_about(asked, frame, draw):
    percent = frame.assign(ef=[f"{each}%" for each in draw.integers(20, 70, ROWS)])
    assert '"0.45"' in str(asked(coded(percent, "ef", "0.45"))[0])


@pytest.mark.parametrize("separator", [",", ";"])
def test_points_that_may_group_thousands_are_asked_about(asked, frame, separator):
    days = (frame["months"] * 30).round().astype(int)
    grouped = frame.assign(months=[f"{day:,}".replace(",", ".") for day in days])
    _, cohort = asked(grouped.to_csv(index=False, sep=separator))
    assert_array_equal(cohort.outcomes.time, days)
    assert_array_equal(cohort.features["creatinine"], frame["creatinine"])


def test_durations_are_days(read, frame, tmp_path):
    days = (frame["months"] * 30).round()
    frame.assign(months=pd.to_timedelta(days, "D")).to_parquet(tmp_path / "a.parquet")
    cohort = read(tmp_path / "a.parquet")
    assert_allclose(cohort.outcomes.time, days)
    assert '"days"' in cohort.remarks[0]


@pytest.mark.parametrize(
    "labels",
    [
        lambda draw: draw.choice(9_000_000, ROWS // 2, replace=False) + 1_000_000,
        lambda draw: draw.choice(90_000, ROWS // 2, replace=False),
        lambda draw: np.arange(ROWS // 2) + 1001,
        lambda draw: [
            f"{first} {last}" for first in ["Al", "Bo", "Cy", "Di", "Ed", "Flo"] for last in "ABCDEFGHIJ"
        ],
    ],
)
def test_a_label_that_repeats_is_asked_about(asked, frame, draw, labels):
    patient = draw.permutation(np.repeat(np.arange(ROWS // 2), 2))
    _, cohort = asked(frame.drop(columns="patient_id").assign(who=np.array(labels(draw))[patient]))
    assert "who" not in cohort.features
    assert_array_equal(cohort.patient, pd.factorize(patient)[0])


def test_no_column_becomes_the_patient_on_a_guess(asked, frame, draw):
    table = frame.assign(
        icd=[f"C{code}" for code in draw.integers(10, 60, ROWS)],
        bp=[f"{high}/{low}" for high, low in draw.integers(60, 180, (ROWS, 2))],
        platelets=draw.choice(300_000, ROWS, replace=False) + 150_000,
    )
    error, cohort = asked(table)
    assert columns_of(error) == ["icd", "bp", "platelets"] and "--id" not in str(error)
    assert cohort.patient.max() + 1 == ROWS
    assert_array_equal(cohort.features["platelets"], table["platelets"])


@pytest.mark.parametrize(
    ("row", "place"),
    [
        ("Median,41.2,1,64,,,,1.3,38,135", ROWS + 1),
        ("Summe,5000,70,7600,,,,160,4600,16000", ROWS + 1),
        ("Mittelwert,41.2,0.6,64,,,,1.3,38,135", ROWS + 1),
        (",41.2,1,64,,,,1.3,38,135", ROWS + 1),
        ("P0121,41.2,1,64,Median,,,1.3,38,135", ROWS + 1),
        ("P0121,41.2,0.63,64.2,,,,1.3,38,135.1", ROWS + 1),
        ("Subtotal,2500,35,3800,,,,80,2300,8000", 60),
        (",months,0/1,years,,,,mg/dL,g/L,mmHg", 1),
        ("patient_id,months,died,age,sex,stage,diabetes,creatinine,albumin,systolic", 60),
    ],
)
def test_a_row_that_is_no_patient_is_named(asked, read, frame, row, place):
    lines = frame.to_csv(index=False).splitlines()
    error, cohort = asked("\n".join([*lines[:place], row, *lines[place:]]))
    assert error.likeliest == {"skip_rows": [place + 1]} and cohort.rows_left_out == 1
    pd.testing.assert_frame_equal(cohort.features, read(frame).features)


@pytest.mark.parametrize("drop", [[], ["patient_id"]])
@pytest.mark.parametrize("copied", [ROWS, 10])
def test_rows_entered_twice_are_asked_about(asked, read, frame, drop, copied):
    twice = pd.concat([frame, frame[:copied]]).drop(columns=drop)
    _, cohort = asked(twice)
    assert_array_equal(cohort.outcomes.time, frame["months"])
    assert cohort.rows_left_out == copied and len(read(twice, repeats="keep").patient) == len(twice)


def test_a_table_of_a_few_categories_repeats_rows_by_nature(asked, read, frame):
    few = frame[["months", "died", "sex", "diabetes"]].assign(months=frame["months"] // 12 + 1)
    assert few.duplicated().mean() > 0.3 and len(read(few).patient) == ROWS
    assert len(asked(pd.concat([few, few]))[1].patient) == ROWS


def test_all_doubts_come_at_once_and_the_printed_options_settle_them(frame, write, draw, capsys, monkeypatch):
    messy = coded(coded(frame, "age", -99), "albumin", "<20").assign(
        died=frame["died"] + 1,
        years=frame["months"] / 12,
        **{"it's; $(ticked)": np.where(draw.random(ROWS) < 0.3, "x", "--")},
    )
    path = write(messy.to_csv(index=False) + "Total,5000,,,,,,,,,,\n")
    monkeypatch.chdir(path.parent)
    command = ["assess", str(path), "--time", "months", "--event", "died", "--dry-run"]
    assert main(command) == 2
    message = capsys.readouterr().err
    assert "6 questions" in message and "params.yaml" not in message
    assert main([*command, *shlex.split(message.splitlines()[-1])]) == 0
    assert "120 rows, 120 patients, 72 events" in capsys.readouterr().err


def test_python_is_given_the_answers_as_arguments(read, frame):
    with pytest.raises(DoubtError, match=r'{"missing": ."age=-99".}'):
        read(coded(frame, "age", -99))


def test_only_leaves_out_every_other_column(read, frame):
    cohort = read(coded(frame, "albumin", 999), only=["age", "Sex"])
    assert list(cohort.features) == ["age", "sex"] and cohort.id_column == "patient_id"


def test_clean_public_tables_are_hardly_ever_asked_about(read):
    asked = []
    for name in SOUND:
        table = load_survset(name).head(1000)
        table = table.assign(event=(table["event"] == table["event"].max()) * 1)
        try:
            read(table.drop(columns=list(DATASETS[name].removed)), time="time", event="event")
        except DoubtError:
            asked.append(name)
    assert len(asked) <= 0.05 * len(SOUND), asked


@pytest.mark.parametrize("zero", ["0", "0.0", "no", "FALSE"])
def test_blanks_beside_a_zero_can_be_the_yes(asked, read, frame, zero):
    table = coded(frame.assign(offset=zero), "offset", "")
    for cohort in (asked(table)[1], read(table, recode={"offset": {"": "yes"}})):
        assert_array_equal(cohort.features["offset"], np.where(table["offset"] == "", "yes", "no"))


@pytest.mark.parametrize("value", ["0", "1", "x", "5"])
@pytest.mark.parametrize("missing", ["[Not Available]", "nodes=[not available]"])
def test_what_is_declared_missing_is_not_offered_as_a_level(asked, read, frame, value, missing):
    table = coded(frame.assign(nodes=value), "nodes", "[Not Available]", every=4)
    assert read(table, missing=[missing]).dropped["nodes"] == "has only one value"
    kept = read(table, missing=[missing], keep=["nodes"]).features["nodes"]
    assert_array_equal(kept.isna(), table["nodes"] != value)
    table.loc[frame.index % 4 == 0, "nodes"] = ""
    error, cohort = asked(table, missing=[missing])
    assert "Not Available" not in str(error) and cohort.features["nodes"].isna().sum() == ROWS / 4


def test_the_answer_about_one_columns_word_spares_the_same_level_of_another(asked, frame):
    _, cohort = asked(coded(frame, "age", "A").assign(blood=["A", "B", "AB"] * 40))
    assert cohort.features["age"].isna().sum() == 8 and cohort.features["blood"].notna().all()


def test_a_recoded_number_needs_neither_the_files_decimal_mark_nor_its_unit(read, frame):
    table = coded(frame.assign(ef=[f"{n},5%" for n in range(ROWS)]), "ef", "<0,1%")
    assert read(table, recode={"ef": {"<0,1%": 0.05}}).features["ef"][2:5].tolist() == [2.5, 0.05, 4.5]


def test_a_word_that_was_recoded_to_another_can_be_called_missing(read, frame):
    table, said = coded(frame, "age", "<18"), {"recode": {"age": {"<18": "child"}}}
    with pytest.raises(DoubtError) as raised:
        read(table, **said)
    answer = raised.value.questions[0].choices["the value is missing"]
    assert read(table, **said, **answer).features["age"].isna().sum() == 8
