"""The files of Stata, SPSS, SAS and R, and gzipped CSV: their cells, their damage and their limits."""

import gzip
import shutil
import tracemalloc
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pyreadstat
import pytest
import rdata

from robustsurv.benchmark.parameters import validate
from robustsurv.benchmark.plan import make_plan
from robustsurv.data.files.cells.checks import LIMITS
from robustsurv.data.files.options import ReadingOptions, split_sheet
from robustsurv.data.files.source import Source, read_cells
from robustsurv.data.files.table import read_table
from robustsurv.errors import InputError

FROM_R = Path(__file__).parent / "r"
WRITERS = {
    ".dta": lambda table, path: table.to_stata(path, write_index=False, version=118),
    ".DTA": lambda table, path: table.to_stata(path, write_index=False, version=114),
    ".sav": pyreadstat.write_sav,
    ".zsav": lambda table, path: pyreadstat.write_sav(table, path, compress=True),
    ".xpt": pyreadstat.write_xport,
    ".rds": lambda table, path: rdata.write_rds(path, table),
    ".RData": lambda table, path: rdata.write_rda(path, {"cohort": table, "n": 3}, compression="xz"),
    ".csv.gz": lambda table, path: table.to_csv(path, index=False),
    ".TSV.GZ": lambda table, path: table.to_csv(path, index=False, sep="\t"),
}


def cells(path, expected=(), **options):
    return read_cells(Source(path), expected, ReadingOptions(**options))


@pytest.fixture(params=WRITERS)
def saved(request, frame, tmp_path):
    path = tmp_path / f"cohort{request.param}"
    text = frame.select_dtypes(exclude="number").astype(
        "string[python]" if path.suffix in (".rds", ".RData") else object
    )
    WRITERS[request.param](frame.assign(**text).set_axis(range(1, len(frame) + 1)), path)
    return path


def test_a_file_reads_as_its_csv(saved, frame, read):
    found, clean = read(saved), read(frame)
    pd.testing.assert_frame_equal(found.features, clean.features, check_exact=True)
    assert found.outcomes.time.tolist() == clean.outcomes.time.tolist()
    assert found.outcomes.event.tolist() == clean.outcomes.event.tolist()
    assert (found.id_column, found.dropped) == (clean.id_column, clean.dropped)


def test_a_file_that_is_cut_short_loses_no_row_silently(saved):
    whole = saved.read_bytes()
    for size in (10, len(whole) // 3, len(whole) // 160 * 80, len(whole) - 200):
        saved.write_bytes(whole[:size])
        with pytest.raises(InputError, match="damaged"):
            cells(saved)


@pytest.mark.parametrize(("unit", "limit"), [("rows", 119), ("columns", 5), ("cells", 500)])
def test_the_limits_hold(saved, monkeypatch, unit, limit):
    monkeypatch.setitem(LIMITS, unit, limit)
    with pytest.raises(InputError, match=f"more than {limit} {unit}"):
        cells(saved)


def test_a_file_under_another_name_is_named(saved):
    with pytest.raises(InputError, match=r"this is .*(Rename it to|Unpack it)"):
        cells(saved.rename(saved.with_name("cohort.csv")))


@pytest.mark.parametrize("name", ["a.csv.gz", "a.rds"])
def test_what_unpacks_beyond_the_limit_is_never_held(tmp_path, monkeypatch, name):
    (tmp_path / name).write_bytes(gzip.compress(b"1,0\n" * 250_000) * 60)
    monkeypatch.setitem(LIMITS, "megabytes", 30)
    tracemalloc.start()
    with pytest.raises(InputError, match="more than 30 megabytes"):
        cells(tmp_path / name)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 10e6


def test_other_ways_to_expand_are_limited_too(tmp_path, monkeypatch):
    with pytest.raises(InputError, match="more than 50,000,000 cells"):
        cells(FROM_R / "sequence.rds")
    pyreadstat.write_sav(pd.DataFrame({"note": ["x" * 200] * 6000}), tmp_path / "a.zsav", compress=True)
    monkeypatch.setitem(LIMITS, "megabytes", 1)
    with pytest.raises(InputError, match="more than 1 megabytes"):
        cells(tmp_path / "a.zsav")
    monkeypatch.setattr("robustsurv.data.files.cells.r_data._MOST_STRINGS", 20)
    with pytest.raises(InputError, match="more than 20 cells of text"):
        cells(FROM_R / "kinds.rds")


def test_a_gzipped_file_of_another_format_is_named(tmp_path):
    pd.DataFrame({"months": [3, 4]}).to_stata(tmp_path / "a.dta.gz")
    with pytest.raises(InputError, match=r"a Stata data file\. Unpack it"):
        cells(tmp_path / "a.dta.gz")


@pytest.mark.parametrize(
    ("writer", "shown", "number", "meant"),
    [
        ("dta", "%tdnn/dd/YY", 21_974, "2020-02-29"),
        ("dta", "%-td", -1, "1959-12-31"),
        ("dta", "%tcCCYY-NN-DD_HH:MM", 21_974.5 * 86_400_000, "2020-02-29 12:00"),
        ("dta", "%tw", 60 * 52 + 1, "2020-01-08"),
        ("dta", "%tm", 60 * 12 + 1, "2020-02-01"),
        ("dta", "%tq", -1, "1959-10-01"),
        ("sav", "EDATE10", 13_630_723_200, "2014-09-22"),
        ("sav", "DATETIME20", 13_630_723_260, "2014-09-22 00:01"),
        ("sav", "DTIME12", 3.5 * 86_400, pd.Timedelta(days=3.5)),
        ("xport", "WORDDATE18.", 21_974, "2020-02-29"),
        ("xport", "E8601DA10.", 21_974, "2020-02-29"),
        ("xport", "DATETIME20.", 21_974.5 * 86_400, "2020-02-29 12:00"),
        ("xport", "DATEGRP.", 2, 2),
    ],
)
def test_a_number_is_a_date_by_its_format(tmp_path, writer, shown, number, meant):
    path, table = tmp_path / f"a.{writer}", pd.DataFrame({"seen": [number, np.nan], "died": 1})
    getattr(pyreadstat, f"write_{writer}")(table, path, variable_format={"seen": shown})
    first, second = cells(path).frame["seen"]
    assert first == (pd.Timestamp(meant) if isinstance(meant, str) else meant) and pd.isna(second)


def test_follow_up_runs_between_a_files_dates(frame, read, tmp_path):
    days, start = (frame.pop("months") * 30).round(), pd.Timestamp("2001-03-04")
    table = frame.assign(first=start, last=start + pd.to_timedelta(days, "D"))
    table.to_stata(tmp_path / "a.dta", write_index=False, convert_dates={"first": "td", "last": "tc"})
    cohort = read(tmp_path / "a.dta", time=None, start="first", end="last")
    assert cohort.outcomes.time.tolist() == days.tolist()


def test_statas_floats_are_the_numbers_that_it_shows(tmp_path):
    pd.DataFrame({"dose": np.float32([0.1, 99.9])}).to_stata(tmp_path / "a.dta")
    assert cells(tmp_path / "a.dta").frame["dose"].tolist() == [0.1, 99.9]


def test_special_missing_values_are_missing(tmp_path):
    table = pd.DataFrame({"months": [3, "a", 5], "died": [1, 0, "z"]})
    pyreadstat.write_dta(table, tmp_path / "a.dta", missing_user_values={"months": ["a"], "died": ["z"]})
    for path in (tmp_path / "a.dta", FROM_R / "special.xpt"):
        np.testing.assert_array_equal(read_table(path), [[3, 1], [np.nan, 0], [5, np.nan]])


@pytest.mark.parametrize("name", ["a.xpt", "a.csv.gz"])
def test_text_in_an_unstated_encoding_is_asked_for(tmp_path, name):
    path = tmp_path / name
    if name == "a.xpt":
        pyreadstat.write_xport(pd.DataFrame({"site": ["Zurich", "Bern"]}), path)
        path.write_bytes(path.read_bytes().replace(b"Zurich", "Zürich".encode("latin-1")))
    else:
        path.write_bytes(gzip.compress("site\nZürich\nBern\n".encode("latin-1")))
    with pytest.raises(InputError, match="--encoding cp1252"):
        cells(path)
    assert cells(path, encoding="latin-1").frame["site"].tolist() == ["Zürich", "Bern"]


@pytest.mark.parametrize(("version", "kept", "cause"), [(8, 10, "10 of the 30 rows"), (5, 3, "inside a row")])
def test_a_transport_file_that_is_cut_after_a_whole_record_is_refused(tmp_path, version, kept, cause):
    path, table = tmp_path / "a.xpt", pd.DataFrame({"died": 0.0, "age": range(30), "time": 1.0})
    pyreadstat.write_xport(table, path, file_format_version=version)
    whole = path.read_bytes()
    # Ten rows fill three records. After three rows, the record ends with the zero bytes of a 0.
    path.write_bytes(whole[: len(whole) - 30 * 24 + -(-kept * 24 // 80) * 80])
    with pytest.raises(InputError, match=f"damaged, cut short.*{cause}"):
        cells(path)


@pytest.mark.parametrize("damaged", ["type", "format", "column"])
def test_value_labels_that_would_crash_pyreadstat_are_refused(tmp_path, damaged):
    path, labels = tmp_path / "a.sav", {"died": {0: "no", 1: "yes"}, "site": {"a": "North of the river"}}
    pyreadstat.write_sav(pd.DataFrame({"died": [0, 1], "site": "a"}), path, variable_value_labels=labels)
    assert cells(path).labelled().iloc[1].tolist() == ["yes", "North of the river"]
    content = bytearray(path.read_bytes())
    content[{"type": 180, "format": 194, "column": content.index(b"\4\0\0\0\1\0\0\0") + 9}[damaged]] = 1
    path.write_bytes(content)
    with pytest.raises(InputError, match=r"damaged.*value labels fit none"):
        cells(path)


def test_a_transport_file_of_several_data_sets_is_refused(tmp_path):
    one = (FROM_R / "special.xpt").read_bytes()
    (tmp_path / "a.xpt").write_bytes(one + one[240:])
    with pytest.raises(InputError, match="several data sets"):
        cells(tmp_path / "a.xpt")


def test_sas_labels_come_from_the_catalog_beside_the_file(tmp_path, monkeypatch):
    path = tmp_path / "a.xpt"
    pyreadstat.write_xport(pd.DataFrame({"sex": [1, 2]}), path, variable_format={"sex": "SEXF6."})
    assert 'formats of "sex" are not at hand' in cells(path).remarks[0]
    (tmp_path / "formats.sas7bcat").write_text("Only SAS can write a catalog.")
    with pytest.raises(InputError, match=r"formats\.sas7bcat: cannot be read"):
        cells(path)
    catalog = SimpleNamespace(value_labels={"SEXF.": {1.0: "Male", 2.0: "Female", "A": "Refused"}})
    monkeypatch.setattr(pyreadstat, "read_sas7bcat", lambda *_, **__: (None, catalog))
    assert read_table(path)["sex"].tolist() == ["male", "female"]


def test_each_kind_of_column_of_r():
    found = cells(FROM_R / "kinds.rds")
    table = found.labelled().astype(object)
    assert table.where(table.notna(), None).drop(columns="digits").to_dict("list") == {
        "number": [1.5, None, 3],
        "whole": [1, None, 3],
        "sequence": [1, 2, 3],
        "truth": [True, None, False],
        "text": ["Zürich", None, "Genève"],
        "factor": ["b", None, "a"],
        "ordered": ["3", "1", "2"],
        "date": [pd.Timestamp("2020-02-29"), None, pd.Timestamp("1950-01-01")],
        "time": [pd.Timestamp("2020-06-01 12:30"), None, pd.Timestamp("2020-01-01 00:00")],
        "weeks": [2, None, 4],
        "long": [9007199254740993, None, 1],
        "sex": ["Male", "Female", None],
        "age": [61, 999, -2],
        "scaled": [-1, 0, 1],
        "matrix.1": [1, 2, 3],
        "matrix.2": [4, 5, 6],
        "y.time": [5, 6, 7],
        "y.status": [1, 0, 1],
        "states.time": [5, 6, 7],
        "states.status": ["censored", "relapse", "death"],
    }
    assert found.remarks[0].endswith('"list" and "left".')
    numbers = read_table(FROM_R / "kinds.rds")[["age", "digits"]]
    np.testing.assert_array_equal(numbers, [[61, 7], [np.nan, np.nan], [np.nan, 9]])


def test_a_data_frame_is_chosen_as_a_sheet_is(tmp_path):
    path = Path(shutil.copy(FROM_R / "workspace.RData", tmp_path))
    assert cells(path, ["site"]).frame["site"].tolist() == ["north"]
    with pytest.raises(InputError, match=r'could be "train" and "test"\. Choose with --sheet'):
        cells(path, ["months", "died"])
    assert cells(path, sheet="train").frame.to_numpy().tolist() == [["P1", 3, 1], ["P2", 4, 0]]
    with pytest.raises(InputError, match=r"--sheet: .*analyse"):
        cells(path, sheet="analyse")
    assert split_sheet(f"{path}:test") == (str(path), "test")


@pytest.mark.parametrize(
    ("name", "cause"), [("no_table.rda", 'no data frame, only "analyse"'), ("promise.rda", "cannot be read")]
)
def test_a_file_of_r_without_a_readable_table_says_what_to_do(name, cause):
    with pytest.raises(InputError, match=f"{cause}.*saveRDS"):
        cells(FROM_R / name)


def test_a_benchmark_reads_a_file_again_when_its_catalog_changes(tmp_path):
    path = shutil.copy(FROM_R / "special.xpt", tmp_path)
    files = {"mine": {"path": path, "time": "months", "event": "died"}}
    scoring = {"seeds": 1, "attacks": ["fgsm"], "eps": [0, 0.1], "metrics": ["concordance"]}
    parameters, keys = validate({"files": files, "datasets": ["mine"], "methods": ["cox"], **scoring}), set()
    for content in ("old", "new, and longer"):
        (tmp_path / "formats.sas7bcat").write_text(content)
        keys |= {job.key for job in make_plan(parameters, Path("results")).jobs if job.rule == "download"}
    assert len(keys) == 2
