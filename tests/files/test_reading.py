from datetime import date

import numpy as np
import pandas as pd
import pytest

from robustsurv.data.files.cells.checks import LIMITS
from robustsurv.data.files.cohort import read_cohort
from robustsurv.data.files.table import read_table
from robustsurv.errors import InputError

FEATURES = ["age", "sex", "stage", "diabetes", "creatinine", "albumin", "systolic"]


def csv(frame, **options):
    return frame.to_csv(index=False, **options)


def with_cell(frame, column, value, position=3):
    frame = frame.astype({column: object})
    frame.loc[position, column] = value
    return frame


def assert_clean(cohort, frame):
    expected = frame[FEATURES].assign(stage=frame["stage"].str.lower())
    found = cohort.features.rename(columns=str.lower)
    pd.testing.assert_frame_equal(
        found, expected, check_dtype=False, check_categorical=False, check_exact=True
    )
    assert cohort.outcomes.time.tolist() == frame["months"].tolist()
    assert cohort.outcomes.event.tolist() == (frame["died"] == 1).tolist()


SPELLINGS = {
    "clean": csv,
    "tabs": lambda f: csv(f, sep="\t"),
    "decimal commas": lambda f: csv(f, sep=";", decimal=","),
    "quoted decimal commas": lambda f: csv(f, decimal=","),
    "byte-order mark and CRLF": lambda f: "\ufeff" + csv(f, lineterminator="\r\n"),
    "title": lambda f: "Kidney cohort, exported 2024\nmonths\n\n" + csv(f, sep=";", decimal=","),
    "empty rows": lambda f: csv(f).replace("\nP0005", "\n\n   \n,,,,,,,,,\nP0005") + ",,,,,,,,,\n\n",
    "trailing separator": lambda f: csv(f).replace("\n", ",\n"),
    "padded names": lambda f: csv(f.rename(columns=lambda name: f" {name.upper()} ")),
    "padded levels": lambda f: csv(with_cell(f, "sex", f" {f['sex'][3].title()}. ")),
    "NA": lambda f: csv(f, na_rep="NA"),
    "point for missing": lambda f: csv(f, na_rep=" . "),
    "unknown": lambda f: csv(f, na_rep="Unknown"),
    "true and false": lambda f: csv(f.assign(died=f["died"] == 1, diabetes=f["diabetes"] == "yes")),
    "yes and no": lambda f: csv(f.assign(died=f["died"].map({0: "No", 1: "YES"}))),
    "1.0 and 0.0": lambda f: csv(f.assign(died=f["died"] * 1.0, diabetes=(f["diabetes"] == "yes") * 1.0)),
    "saved index": lambda f: f.to_csv(),
    "row names from R": lambda f: f.to_csv(sep="\t", index_label=False),
}


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_every_spelling_reads_as_the_clean_file(read, frame, spelling):
    assert_clean(read(SPELLINGS[spelling](frame)), frame)


def test_parquet_and_workbooks_read_as_the_clean_file(read, frame, tmp_path):
    frame.set_index("patient_id").to_parquet(tmp_path / "a.parquet")
    with pd.ExcelWriter(tmp_path / "a.xlsx") as book:
        pd.DataFrame({"about": ["a code book"]}).to_excel(book, sheet_name="about")
        frame.assign(died=frame["died"] == 1).to_excel(
            book, sheet_name="data", startrow=2, startcol=1, index=False
        )
        book.sheets["data"]["A1"] = "Kidney cohort"
    for name in ("a.parquet", "a.xlsx"):
        assert_clean(read(tmp_path / name, id="patient_id"), frame)


def test_two_sheets_with_the_table_need_a_choice(read, frame, tmp_path):
    with pd.ExcelWriter(tmp_path / "a.xlsx") as book:
        frame[:50].to_excel(book, sheet_name="2019")
        frame.to_excel(book, sheet_name="2020")
    with pytest.raises(InputError, match=r'"2019" and "2020".*--sheet'):
        read(tmp_path / "a.xlsx")
    assert_clean(read(tmp_path / "a.xlsx", sheet=2020), frame)


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_an_encoding_is_named_and_never_guessed(read, write, frame, encoding):
    path = write(frame.assign(site=["Zürich", "Bern"] * 60), encoding=encoding)
    with pytest.raises(InputError, match="--encoding"):
        read(path)
    assert read(path, encoding=encoding).features["site"][0] == "zürich"


@pytest.mark.parametrize(
    ("column", "value", "message"),
    [
        ("creatinine", "<0.1", r'(?s)"creatinine".*"<0.1" in row 5\..*--recode.*--missing'),
        ("creatinine", "inf", r'"inf" in row 5\.'),
        ("creatinine", "1,5", r'(?s)"creatinine" has "1,5" in row 5,.*--decimal creatinine=,'),
        ("died", 2, r'(?s)"died" holds "0" .48 rows., "1" .71 rows., "2".*"2" is in row 5.*--event-value'),
        ("died", None, r'(?s)"died" is missing in row 5\..*--drop-incomplete'),
        ("months", -1, r'"months" is negative in row 5\.'),
        ("months", "NA", r'"months" is missing in row 5\.'),
    ],
)
def test_a_doubtful_cell_is_named_with_its_row(read, frame, column, value, message):
    with pytest.raises(InputError, match=message):
        read(with_cell(frame, column, value))


def test_options_settle_doubtful_cells(read, frame):
    limit = with_cell(frame, "creatinine", "<0.1")
    assert read(limit, recode={"Creatinine": {"<0.1": 0.05}}).features["creatinine"][3] == 0.05
    assert np.isnan(read(limit, missing=["<0.1"]).features["creatinine"][3])
    assert np.isnan(read(with_cell(frame, "albumin", 999.0), missing=[999]).features["albumin"][3])
    cohort = read(with_cell(frame, "months", None), drop_incomplete=True)
    assert cohort.outcomes.time.tolist() == frame["months"].drop(3).tolist()
    assert cohort.rows_left_out == 1 and "left out" in cohort.remarks[0]


@pytest.mark.parametrize(("codes", "event"), [({0: 1, 1: 2}, 2), ({0: "Alive", 1: "Dead"}, "dead")])
def test_other_event_codes_must_be_named(read, frame, codes, event):
    coded = frame.assign(died=frame["died"].map(codes))
    with pytest.raises(InputError, match="--event-value"):
        read(coded)
    with pytest.raises(InputError, match='has no "7"'):
        read(coded, event_values=[7])
    assert_clean(read(coded, event_values=[event]), frame)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda f: csv(f.assign(died=0)), "no events"),
        (lambda f: csv(f[:0]), "no rows"),
        (lambda f: "", "empty"),
        (lambda f: csv(f.rename(columns={"months": "month"})), 'Did you mean "month"'),
        (lambda f: csv(f.rename(columns={"sex": "age"})), 'more than one column is called "age"'),
        (lambda f: csv(f).replace("P0004,", "P0004,,"), "another number of cells is in row 5"),
        (lambda f: csv(f).replace("P0004,", ""), "another number of cells is in row 5"),
        (lambda f: csv(f).replace("P0004,", '"P0004,'), "row 5: unexpected end"),
        (lambda f: csv(f) + "Total,4000,1,,,,,,,\n", "Row 122 seems to sum up"),
        (lambda f: csv(f.assign(dose=[f"{n} {'mg' if n else 'g'}" for n in range(30)] * 4)), 'has "0 g"'),
        (lambda f: csv(f.assign(gene=["AA", "Aa", "aa"] * 40)), "differ only in case"),
    ],
)
def test_broken_tables_are_refused(read, frame, change, message):
    with pytest.raises(InputError, match=message):
        read(change(frame))


def test_thousands_need_the_file_or_the_user_to_settle_the_mark(write):
    with pytest.raises(InputError, match="--decimal"):
        read_table(write("a;b\n1.250;3\n2.500;4\n"))
    assert read_table(write("a;b\n1.250;3\n2.500;4\n"), decimal=",")["a"].tolist() == [1250, 2500]
    assert read_table(write("a;b\n1.250;3,5\n2.500;4\n"))["a"].tolist() == [1250, 2500]
    assert read_table(write("a;b\n1.250;3.5\n2.500;4\n"))["a"].tolist() == [1.25, 2.5]


def test_none_and_minus_can_be_levels(write):
    table = read_table(write("Drug,receptor\nNone,+\nstatin,-\n-,-\n"), ["drug"])
    assert table["drug"].tolist()[:2] == ["none", "statin"] and table["drug"].isna()[2]
    assert table["receptor"].tolist() == ["+", "-", "-"]


@pytest.mark.parametrize("spelt", ["%Y-%m-%d", "%d/%m/%Y", "%m/%d/%Y", "%d.%m.%Y", "%d%b%Y", "%Y%m%d"])
def test_follow_up_from_two_dates(read, frame, spelt):
    days = (frame["months"] * 30).round()
    start = pd.Series(pd.date_range("2015-01-01", periods=len(frame), freq="3D"))
    end = start + pd.to_timedelta(days, "D")
    dated = frame.drop(columns="months").assign(entry=start.dt.strftime(spelt), exit=end.dt.strftime(spelt))
    cohort = read(dated, time=None, start="entry", end="exit")
    assert cohort.outcomes.time.tolist() == days.tolist() and list(cohort.features) == FEATURES


@pytest.mark.parametrize("far", [date(9999, 12, 31), date(2999, 1, 1), date(1582, 10, 14)], ids=str)
@pytest.mark.parametrize("spelt", ["%Y-%m-%d", "%d/%m/%Y", "%d%b%Y", "%Y%m%d", object, "M8[ms]"])
def test_a_date_that_stands_for_none_is_no_follow_up(frame, far, spelt):
    end = with_cell(frame.assign(exit=date(2020, 3, 25)), "exit", far)["exit"]
    end = end.map(lambda day: day.strftime(spelt)) if "%" in str(spelt) else end.astype(spelt)
    dated = frame.assign(entry=date(2015, 1, 1), exit=end)
    with pytest.raises(InputError, match=rf'"exit" has "[^"]*{far.year}[^"]*" .* 3, .* last contact'):
        read_cohort(dated, start="entry", end="exit", event="died", drop_incomplete=True)


def test_day_and_month_are_never_guessed(read, frame):
    dated = frame.assign(entry="01/02/2020", exit="01/03/2020")
    options = {"time": None, "start": "entry", "end": "exit"}
    with pytest.raises(InputError, match=r'"01/02/2020" in row 2.*--date-format'):
        read(dated, **options)
    assert read(dated, **options, date_format="%d/%m/%Y").outcomes.time[0] == 29
    assert read(dated, **options, date_format="%m/%d/%Y").outcomes.time[0] == 1


@pytest.mark.parametrize("unit", LIMITS)
def test_each_limit_is_enforced(read, frame, monkeypatch, tmp_path, unit):
    monkeypatch.setitem(LIMITS, unit, 2 if unit != "megabytes" else 0.001)
    frame.to_parquet(tmp_path / "a.parquet")
    for content in (frame, tmp_path / "a.parquet"):
        with pytest.raises(InputError, match=rf"{unit}, (which is|and) the limit"):
            read(content)
