import tracemalloc
from datetime import timedelta
from decimal import Decimal
from zipfile import ZipFile

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from openpyxl import Workbook

from robustsurv.data.files.cells.checks import LIMITS
from robustsurv.data.files.options import ReadingOptions
from robustsurv.data.files.source import Source, read_cells
from robustsurv.data.files.table import read_table
from robustsurv.errors import InputError

SHEET = "xl/worksheets/sheet1.xml"


def cells(path, expected=("months", "died"), **options):
    return read_cells(Source(path), expected, ReadingOptions(**options)).frame


@pytest.fixture
def text(tmp_path):
    def text(content, name="cohort.txt"):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return tmp_path / name

    return text


CLINICAL = """\
#Patient Identifier\tAge\tSex\tOverall Survival Status\tOverall Survival (Months)
#"Identifier, unique\tAge\tSex\tAs in the "registry", or 5" form\tMonths, since diagnosis, rounded
#STRING\tNUMBER\tSTRING\tSTRING\tNUMBER
#1\t1\t1\t1\t1
PATIENT_ID\tAGE\tSEX\tOS_STATUS\tOS_MONTHS
P-1\t61\tMale\t1:DECEASED\t12.5
P-2\t[Not Available]\tFemale\t0:LIVING\t40
"""


@pytest.mark.parametrize("expected", [["OS_MONTHS", "os_status"], ["AGE", "SEX"], ["age"], ["other"], []])
@pytest.mark.parametrize("extra", ["", "#PATIENT\tPATIENT\tPATIENT\tPATIENT\tPATIENT\n"])
def test_the_header_of_a_cbioportal_file_is_below_its_descriptions(text, expected, extra):
    frame = cells(text(CLINICAL.replace("#1\t", extra + "#1\t")), expected)
    assert list(frame) == ["PATIENT_ID", "AGE", "SEX", "OS_STATUS", "OS_MONTHS"]
    assert frame["AGE"].tolist() == ["61", "[Not Available]"]
    assert frame.index[0] == 6 + bool(extra)


@pytest.mark.parametrize("expected", [["age"], []])
@pytest.mark.parametrize("title", ["", "# exported in May\n# by the registry\n"])
@pytest.mark.parametrize("name", ["#", "#id"])
@pytest.mark.parametrize("ids", [["1", "2", "3"], ["#1", "#2", "#3"], ["#1", "#2", "3"], ["a", "b", "c"]])
def test_a_lone_header_may_start_with_a_hash(text, expected, title, name, ids):
    frame = cells(text(f"{title}{name},age,sex\n" + "".join(f"{id},60,f\n" for id in ids)), expected)
    assert list(frame) == [name, "age", "sex"] and frame[name].tolist() == ids


@pytest.mark.parametrize(
    ("written", "notes"),
    [
        (['"open', "plain", "plain"], None),
        (['"big" tumour', 'a 2" scar', "plain"], None),
        (['"open', "plain", 'scar of 2"'], None),
        (['"quoted ""well"""', '"open', "plain"], ['quoted "well"', '"open', "plain"]),
        (['"two\nlines"', '"a\ttab"', "plain"], ["two\nlines", "a\ttab", "plain"]),
    ],
)
def test_quotes_between_tabs_lose_no_row(text, written, notes):
    frame = cells(text("months\tdied\tnote\n" + "".join(f"3\t1\t{note}\n" for note in written)))
    assert frame["note"].tolist() == (notes or written)


@pytest.mark.parametrize("separator", ",\t")
@pytest.mark.parametrize("row", ["4,0", "4,0,1,2"])
def test_a_ragged_row_is_named(text, separator, row):
    with pytest.raises(InputError, match="another number of cells is in row 3"):
        cells(text(f"months,died,age\n3,1,60\n{row}\n5,1,70\n".replace(",", separator)))


def test_a_row_is_never_judged_by_its_content(text):
    assert cells(text("name,months,died\nAda,3,1\nSum,4,0\n"))["name"].tolist() == ["Ada", "Sum"]


def test_a_byte_in_another_encoding_is_found_far_down(text):
    with pytest.raises(InputError, match=r"first in row 5002\..*--encoding"):
        cells(text(b"months,died\n" + b"3,1\n" * 5000 + b"3,\xfc\n"))


def peak_bytes(function):
    tracemalloc.start()
    try:
        function()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def test_memory_is_small_within_the_cell_limit_and_smaller_past_it(text, monkeypatch):
    monkeypatch.setattr("robustsurv.data.files.cells.delimited._START", 10_000)
    monkeypatch.setattr("robustsurv.data.files.cells.delimited._BLOCK_CELLS", 10_000)
    row = ",".join(map(str, range(100, 300))) + "\n"
    path, count = text(row * 2001), 200 * 2000

    def refused():
        with pytest.raises(InputError, match="cells, which is the limit"):
            cells(path)

    monkeypatch.setitem(LIMITS, "cells", count)
    assert peak_bytes(lambda: cells(path)) < 16 * count
    monkeypatch.setitem(LIMITS, "cells", count - 1)
    assert peak_bytes(refused) < 4 * count


@pytest.fixture
def book(tmp_path):
    """Saves a title and a table whose header is row 2, with some cells changed or merged."""

    def book(merge=None, **changed):
        workbook = Workbook()
        for row in (["Cohort"], ["months", "died", "site"], [3, 1, "A"], [4.5, 0, "A"], [6, 1, "B"]):
            workbook.active.append(row)
        for address, value in changed.items():
            workbook.active[address] = value
        if merge:
            workbook.active.merge_cells(merge)
        workbook.save(tmp_path / "cohort.xlsx")
        return tmp_path / "cohort.xlsx"

    return book


def rewritten(path, part, change):
    with ZipFile(path) as archive:
        parts = {name: archive.read(name) for name in archive.namelist()}
    before, parts[part] = parts[part], change(parts[part])
    assert parts[part] != before
    with ZipFile(path, "w") as archive:
        for name, content in parts.items():
            if content is not None:
                archive.writestr(name, content)
    return path


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"merge": "C3:C4"}, 'merged cells at "C3:C4"'),
        ({"merge": "B5:C5"}, 'merged cells at "B5:C5"'),
        ({"merge": "C1:C2", "C1": "site"}, 'merged cells at "C1:C2"'),
        ({"A4": "=A3+1"}, 'no value is stored for the formula in "A4"'),
        ({"A6": "=A5", "B6": "=B5"}, 'no value is stored for the formula in "A6" and "B6"'),
        ({"A4": "#DIV/0!"}, '"#DIV/0!" in "A4"'),
        ({"C5": "#REF!"}, '"#REF!" in "C5"'),
    ],
)
def test_a_cell_that_would_pass_for_missing_is_named(book, changes, message):
    with pytest.raises(InputError, match=message):
        cells(book(**changes))


def test_anything_goes_in_a_title(book):
    frame = cells(book(merge="A1:C1", D1="=TODAY()", E1="#REF!"))
    assert frame.to_dict("index")[4] == {"months": 4.5, "died": 0, "site": "A"} and len(frame) == 3


def test_a_cell_that_is_not_available_is_missing(book):
    assert cells(book(C4="#N/A"))["site"].tolist() == ["A", None, "B"]


def test_a_formula_gives_its_stored_value(book):
    def stored(value, kind=b""):
        def change(xml):
            xml = xml.replace(b'<c r="C4"', b'<c r="C4"' + kind)
            return xml.replace(b"<v />", b"<v></v>").replace(b"<v></v>", b"<v>" + value + b"</v>")

        return rewritten(book(C4="=A3+1"), SHEET, change)

    assert cells(stored(b"4"))["site"][4] == 4
    assert cells(stored(b"", b' t="str"'))["site"][4] is None
    with pytest.raises(InputError, match="no value is stored"):  # as XlsxWriter leaves a formula
        cells(stored(b"0"))
    calculated = rewritten(
        stored(b"0"), "xl/workbook.xml", lambda xml: xml.replace(b'fullCalcOnLoad="1"', b"")
    )
    assert cells(calculated)["site"][4] == 0


@pytest.mark.parametrize(
    ("part", "change"),
    [
        (SHEET, lambda xml: xml[: len(xml) // 2]),
        (SHEET, lambda xml: xml.replace(b"<v>4.5</v>", b"<v>4,5x</v>")),
        (SHEET, lambda xml: None),
        ("xl/workbook.xml", lambda xml: xml[:-30]),
        ("xl/styles.xml", lambda xml: b"\0" * 50),
        ("[Content_Types].xml", lambda xml: None),
    ],
)
def test_a_workbook_with_a_broken_part_is_called_damaged(book, part, change):
    with pytest.raises(InputError, match="cannot be read as an xlsx workbook: it is damaged"):
        cells(rewritten(book(), part, change))


def test_a_file_that_is_not_what_its_name_says(book, text):
    whole = book().read_bytes()
    for content, name, message in [
        (whole[:-200], "a.xlsx", "cut short"),
        (b"months,died\n3,1\n", "a.xlsx", "another format"),
        (b"months,died\n3,1\n", "a.parquet", "another format"),
        (bytes.fromhex("d0cf11e0a1b11ae1") + bytes(600), "a.xlsx", r"password, or an old \.xls"),
        (whole, "a.csv", r"Rename it to \.xlsx"),
        (b"", "a.xlsx", "empty"),
    ]:
        with pytest.raises(InputError, match=message):
            cells(text(content, name))


def test_a_flipped_byte_is_refused_or_changes_nothing(book, text, tmp_path):
    table = pa.table({"months": [3, 4.5, 6], "died": [1, 0, 1], "site": list("AAB")})
    pq.write_table(table, tmp_path / "a.parquet", write_page_checksum=True)
    for path in (book(), tmp_path / "a.parquet"):
        whole, refused = path.read_bytes(), 0
        for position in np.linspace(0, len(whole) - 1, 60, dtype=int):
            flipped = bytearray(whole)
            flipped[position] ^= 0xFF
            try:
                assert cells(text(flipped, "flipped" + path.suffix)).to_dict("list") == table.to_pydict()
            except InputError:
                refused += 1
        assert refused > 10


def test_durations_stay_durations(book, tmp_path):
    assert cells(book(A3=timedelta(days=40, hours=12)))["months"][3] == timedelta(days=40.5)
    pd.DataFrame({"months": pd.to_timedelta([40.5, None], "D"), "died": 1}).to_parquet(tmp_path / "a.parquet")
    months = cells(tmp_path / "a.parquet")["months"]
    assert months[1] == timedelta(days=40.5) and months[2] is pd.NaT


def test_parquet_decimals_are_numbers_and_dictionaries_are_categories(tmp_path):
    table = {
        "id": pa.array([Decimal(10**17 + 1), Decimal(10**17 + 2)], pa.decimal128(38, 0)),
        "dose": pa.array([Decimal("1.36"), None], pa.decimal128(20, 12)),
        "site": pa.array(["A", "B"]).dictionary_encode(),
        "grade": pa.array([3, 1]).dictionary_encode(),
    }
    pq.write_table(pa.table(table), tmp_path / "a.parquet")
    frame = cells(tmp_path / "a.parquet")
    assert frame.dtypes.astype(str).tolist() == ["int64", "float64", "category", "category"]
    assert frame.loc[1].tolist() == [10**17 + 1, 1.36, "A", 3] and np.isnan(frame["dose"][2])


@pytest.mark.parametrize("index", [pd.RangeIndex(5, 7), pd.Index([9, 4]), pd.Index(["a", "b"])])
def test_a_saved_index_is_a_column_only_if_it_is_named(tmp_path, index):
    frame, path = pd.DataFrame({"months": [3, 4]}, index), tmp_path / "a.parquet"
    frame.to_parquet(path)
    assert list(cells(path)) == ["months"]
    frame.rename_axis("id").to_parquet(path)
    assert cells(path)["id"].tolist() == index.tolist()


def test_a_workbook_with_escapes_and_percentages_reads_as_its_csv(text, tmp_path):
    workbook = Workbook()
    workbook.active.append(["sex_x000D_", "dose_x1000_mg", "ef", "note"])
    rows = [("male_x000D_\n", 0.22, "0%"), ("male", 0.07, "0.0%;[Red]-0.0%"), ("_x000d_", 0.28125, "0.000%")]
    for sex, share, shown in [
        *rows,
        ("female_x0009_", 1, "0%"),
        ("female", 35, '0"%"'),
        ("male", 41, r"0\%"),
    ]:
        workbook.active.append([sex, 0.5, share, "a_x005F_x000D_"])
        workbook.active.cell(workbook.active.max_row, 2).number_format = "0.0_%"
        workbook.active.cell(workbook.active.max_row, 3).number_format = shown
    workbook.save(tmp_path / "a.xlsx")
    shown = ["male,22%", "male,7%", ",28.125%", "female,100%", "female,35%", "male,41%"]
    lines = [line.replace(",", ",0.5,") + ",a_x000D_" for line in shown]
    table = read_table(tmp_path / "a.xlsx")
    assert table["ef"].tolist() == [22, 7, 28.125, 100, 35, 41]
    pd.testing.assert_frame_equal(table, read_table(text("\n".join(["sex,dose_x1000_mg,ef,note", *lines]))))


def test_a_workbooks_percentage_does_not_settle_the_decimal_mark_of_its_text(tmp_path):
    workbook = Workbook()
    for row in (["ef", "dose"], [0.225, "1,500"], [0.315, "2,250"], [0.4, "3,125"]):
        workbook.active.append(row)
        workbook.active.cell(workbook.active.max_row, 1).number_format = "0.0%"
    workbook.save(tmp_path / "a.xlsx")
    with pytest.raises(InputError, match="--decimal dose=,"):
        read_table(tmp_path / "a.xlsx")


@pytest.mark.parametrize("kind", [pa.binary(), pa.large_binary(), pa.binary(7), "dictionary"])
@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
def test_parquet_text_that_is_stored_as_bytes_is_text(tmp_path, kind, encoding):
    site = [None if name is None else name.encode(encoding).ljust(7) for name in ("Bern", None, "Zürich")]
    site = pa.array(site).dictionary_encode() if kind == "dictionary" else pa.array(site, kind)
    hashed = [b"\x01\xff", b"\x02\xfe", b"ab"]
    pq.write_table(pa.table({"site": site, "age": [b"61", b"70", b""], "id": hashed}), tmp_path / "a.parquet")
    table = read_table(tmp_path / "a.parquet", encoding=encoding)
    assert table["site"].dropna().to_dict() == {0: "bern", 2: "zürich"}
    assert table["age"].dropna().tolist() == [61, 70] and table["id"].nunique() == 3
    if encoding != "utf-8":
        with pytest.raises(InputError, match=r'"site".*first in row 3\..*--encoding'):
            cells(tmp_path / "a.parquet")


@pytest.mark.parametrize(
    ("suffix", "content", "name"),
    [
        (".arff", b"% A cohort, in days\n\n@RELATION demo\n@attribute months numeric\n@data\n3\n", "ARFF"),
        (".xpt", b"**COMPRESSED** **COMPRESSED**", "PROC CPORT"),
        (".por", bytes(40) + b"ASCII SPSS PORT FILE", "SPSS portable"),
        (
            ".ods",
            b"PK\3\4" + bytes(26) + b"mimetypeapplication/vnd.oasis.opendocument.spreadsheet",
            "OpenDoc",
        ),
        (".json", lambda table, path: table.to_json(path, indent=1), "JSON"),
        (".jsonl", lambda table, path: table.to_json(path, orient="records", lines=True), "JSON"),
        (".feather", lambda table, path: table.to_feather(path), "Feather"),
        (".pkl", lambda table, path: table.to_pickle(path), "pickle"),
        (".html", lambda table, path: table.to_html(path), "HTML"),
        *((f".csv{end}", pd.DataFrame.to_csv, "Unpack it|unpack it") for end in (".bz2", ".xz", ".zip")),
    ],
)
def test_another_format_is_named_whatever_the_file_is_called(tmp_path, suffix, content, name):
    path = tmp_path / f"a{suffix}"
    content(pd.DataFrame({"months": [3, 4], "died": 1}), path) if callable(content) else path.write_bytes(
        content
    )
    (tmp_path / "b.csv").write_bytes(path.read_bytes())
    for each in (path, tmp_path / "b.csv"):
        with pytest.raises(InputError, match=rf"^\S+: this is .*({name})"):
            cells(each)


@pytest.mark.parametrize(
    "first", ["% responders", "@relations", "[id]", "{x}", "<5 years", "PAR1", "X", "BZh"]
)
def test_a_header_is_not_taken_for_another_format(text, first):
    assert list(cells(text(f"{first},months,died\n1,3,1\n"))) == [first, "months", "died"]
