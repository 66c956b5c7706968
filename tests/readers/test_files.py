"""One table, saved in many ways, gives one model; what is ambiguous gives a message."""

import datetime
import gzip
import json
import random
import unicodedata
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
import xlsxwriter
from numpy.testing import assert_allclose
from problems import PENGUINS, SHARED, needs_shared

import slopewise as sw

NAMES = ["when", "area", "share", "town", "new", "price"]
TOWNS = ["Zürich", "St. Gallen, Ost", "서울"]


def table(seed, rows=40):
    rng = np.random.default_rng(seed)
    return [
        [
            datetime.date(2020, 1, 1) + datetime.timedelta(int(rng.integers(0, 900))),
            None if row == 5 else round(rng.uniform(500, 9000), 2),
            round(rng.uniform(0, 1), 3),
            TOWNS[rng.integers(3)],
            bool(rng.integers(2)),
            round(rng.normal(0, 1e4), 2),
        ]
        for row in range(rows)
    ]


def as_text(rows, choose, empty_row=True):
    """The table as a file, with each habit picked by `choose`."""
    sep = choose([",", ";", "\t", "|", "   "])
    comma, group, sign = (
        choose([False, True]),
        choose(["", ",", " ", "'"]),
        choose(["{}", "${}", "{} €"]),
    )
    dates, gap = (
        choose(["%Y-%m-%d", "%d/%m/%Y", "%m/%d/%y", "%d.%m.%Y", "%d %b %Y", "%Y-%m-%dT00:00:00Z"]),
        choose(["NA", "?", "#N/A", "-", ""]),
    )
    percent, pad, quote_all = choose([False, True]), choose(["{}", " {} "]), choose([False, True])

    def number(value, digits):
        text = f"{value:,.{digits}f}".replace(",", group)
        return text.translate(str.maketrans(",.", ".,")) if comma else text

    def line(cells):
        risky = sep.strip() or " "
        return sep.join(
            f'"{pad.format(c)}"' if quote_all or risky in c or not c else pad.format(c)
            for c in cells
        )

    lines = [line(NAMES)]
    for when, area, share, town, new, price in rows:
        town = choose([town, town, town, unicodedata.normalize("NFD", town)])
        cells = [when.strftime(dates), gap if area is None else number(area, 2)]
        cells += [number(100 * share, 1) + "%" if percent else number(share, 3), town]
        lines.append(
            line([*cells, choose([str(new), str(new).upper()]), sign.format(number(price, 2))])
        )
    if sep.strip():
        lines = [text + sep * 2 for text in lines] if choose([False, True]) else lines
    lines.insert(20, choose(["", "# a remark", sep.strip() * 5 * empty_row]))
    above = choose(
        [
            [],
            ["Sales report", ""],
            ['# made by "a tool', "#"],
            [f"Exported:{sep}2024-03-01", f"By{sep}someone"],
        ]
    )
    text = choose(["\n", "\r\n", "\r"]).join(above + lines + choose([[], [""], ["", ""]]))
    data = text.encode(choose(["utf-8", "utf-8-sig"]))
    return gzip.compress(data) if choose([False, False, True]) else data


def assert_same(model, expected):
    assert (model.features, model.rows) == (expected.features, expected.rows)
    assert_allclose(model.parameters, expected.parameters, rtol=1e-9)


def frame(rows):
    return pl.DataFrame(rows, NAMES, orient="row")


@pytest.mark.parametrize("seed", range(16))
def test_any_spelling_gives_one_model(seed, write, request, monkeypatch):
    rows = table(seed)
    if seed % 4 == 0:
        request.getfixturevalue("streamed")
        monkeypatch.setattr("slopewise.readers.formats.text.CHUNK_BYTES", 1500)  # two chunks
    choose = random.Random(seed).choice
    path, expected = write(as_text(rows, choose)), sw.fit(frame(rows))
    model = sw.fit(path)
    assert_same(model, expected)
    assert_allclose(
        model.predict(write(as_text(rows, choose, False), "other.csv")),
        expected.predict(frame(rows)),
        rtol=1e-6,
    )


def test_frames_parquet_excel_and_globs_give_one_model(tmp_path):
    rows = table(0)
    data, expected = frame(rows), sw.fit(frame(rows))
    data.write_parquet(tmp_path / "a[1].parquet")
    data[:15].write_csv(tmp_path / "part1.csv")
    data[15:].select(NAMES[::-1]).write_csv(tmp_path / "part2.csv")
    with xlsxwriter.Workbook(tmp_path / "book.xlsx", {"default_date_format": "dd/mm/yyyy"}) as book:
        book.add_worksheet("Cover").write(0, 0, "About")
        sheet = book.add_worksheet("Data")
        sheet.write(0, 1, "Sales report")
        for number, row in enumerate([NAMES, *rows], 2):
            sheet.write_row(number, 1, ["n/a" if cell is None else cell for cell in row])
    pandas = data.to_pandas()
    frames = [
        pandas,
        pandas.convert_dtypes(),
        pandas.convert_dtypes(dtype_backend="pyarrow"),
        pandas.astype(object),
        pandas.astype({"town": "category"}),
    ]
    frames += [
        data.lazy(),
        data.to_arrow(),
        data.to_dicts(),
        data.to_dict(as_series=False),
        data.cast({"town": pl.Categorical}),
    ]
    for source in [
        *frames,
        tmp_path / "a[1].parquet",
        tmp_path / "part*.csv",
        tmp_path / "book.xlsx",
    ]:
        assert_same(sw.fit(source), expected)
    assert_same(sw.fit(sw.read(tmp_path / "book.xlsx", sheet=2)), expected)


def test_a_workbook_keeps_every_digit_beside_text(tmp_path):
    with xlsxwriter.Workbook(tmp_path / "book.xlsx") as book:
        sheet = book.add_worksheet()
        sheet.write_column(0, 0, ["x", "NA", *(k * 1.23456789e-11 for k in range(30))])
        sheet.write_column(0, 1, ["y", 0, *range(30)])
    assert_allclose(sw.fit(tmp_path / "book.xlsx").coef, [1 / 1.23456789e-11])


def test_libsvm(write):
    model = sw.fit(write("1 1:1 3:2\n2.5 2:1 3:1\n4 1:2 # remark\n0\n3 1:1 2:1\n"))
    X = [[1, 0, 2], [0, 1, 1], [2, 0, 0], [0, 0, 0], [1, 1, 0]]
    assert_allclose(model.parameters, sw.fit(X, [1, 2.5, 4, 0, 3]).parameters)
    assert_allclose(model.predict(write("0 2:1\n", "new")), model.predict([[0, 1, 0]]))
    assert_allclose(model.predict(write("0 1:1 9:5\n", "new")), model.predict([[1, 0, 0]]))


@pytest.mark.parametrize(
    ("text", "features", "rows"),
    [
        ("1,2\n2,3\n3,5\n", ["c1"], 3),
        ("0,1,2\n1,3,4\n2,4,9\n", ["c1", "c2"], 3),
        ("0,1,2\n1.5,3.5,4.5\n2.5,4.5,9.5\n", ["0", "1"], 2),
        ("2019,2020\n5,3\n7,9\n", ["2019"], 2),
        ("t,1850,1900,1990\n1,0.5,1.5,2\n5,2.5,1,3.5\n", ["t", "1850", "1900"], 2),
        ("# x y\n1 2\n2 3\n", ["x"], 2),
        ("#,x,y\n1,2,3\n2,3,5\n3,1,1\n", ["x"], 3),
        ('"x" "y"\n"1" 2 3\n"2" 4 7\n"3" 5 7\n', ["x"], 3),
        ("id,x,x,y\n1,2,3,4\n2,3,1,1\n3,9,1,2\n", ["x", "x_2"], 3),
        ("colour,y\n#f00,1\n#0f0,2\n#f00,3\n", ["colour=#f00"], 3),
        ('size,y\n5" disk,1\n3" disk,2\n5" disk,3\n', ['size=5" disk'], 3),
        ('kind,y\n"a\nb",1\nc,2\nc,3\n', ["kind=c"], 3),
        ("item,x,y\na,1,2\nb,2,3\na,4,5\nTotal,7,10\n", ["item=b", "x"], 3),
        ("a,b\nred,yes\nblue,no\nred,no\n", ["a=red"], 3),
        ("red,yes\nblue,no\nred,no\n", ["c1=red"], 3),
        ("Source,ACME\nRows,3\n\nname,y\na,1\nb,2\na,4\nb,7\n", ["name=b"], 4),
        ("1,2,\n2,3,\n3,5,\n", ["c1"], 3),
        ("k,y\nno,1\nno.,2\nyes,4\n", ["k=yes"], 3),
        (
            "n,x,y\na,1,5\na,2,7\nb,3,9\nb,4,11\nTotal (4),10,32\nAverage,2.5,8\nSource: us\n",
            ["n=b", "x"],
            4,
        ),
        ("x,y\n1,5\n2,7\n3,9\n4,11\n10,32\n", ["x"], 4),
        ("x,y\n1,2\n2,4\n3,6\n4,8\n10,20\n", ["x"], 5),
        ("k,y\nAverage,5\nGood,7\nGood,9\nAverage,3\n", ["k=Good"], 4),
        ("sep=;\nx;y\n1,5;2\n2,25;3\n", ["x"], 2),
    ],
)
def test_layouts(text, features, rows, write):
    model = sw.fit(write(text))
    assert (model.features, model.rows) == (features, rows)


LONG = "x,y\n" + "".join(f"{k},{k % 7}\n" for k in range(3000))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (
            LONG + "\nca. 12,3\n",
            r'line 3003: column "x" holds numbers, but this cell is "ca. 12".*\n.*na="ca. 12"',
        ),
        ('k,x,y\n"a\nb",1,2\na,2,3\nb,3,3\nb,two,4\n', "line 6"),
        (LONG + "1,2,3\n", "line 3002: this row has 3 cells"),
        (LONG + '"1,2\n3,4\n', 'line 3002.*this cell is ""1"'),
        ("when,y\n01/02/2024,1\n03/04/2024,2\n", '"when".*day first or month first.*date_format'),
        ("x;y\n1.234;1\n2.345;2\n", '"x".*ambiguous.*decimal'),
        ("x\ty\n1,234\t1\n2,345\t2\n", '"x".*ambiguous.*decimal'),
        ("x;y\n1,5;1\n2,5;2\n3.5;2\n", "line 4"),
        ("1,2\nabc,3\n4,5\n6,7\n7,1\n", "line 2"),
        ("a,b,y\nkg,kg,kg\n1,2,3\n4,5,7\n6,7,1\n", "line 2"),
        ("x,y\n$1,1\n€2,2\n", "mixes units"),
        ("x,y\n1%,1\n2,2\n", "mixes units"),
        ("x,y\n1,1\ninf,2\n", "line 3"),
        ("x °C,y\n1,2\n".encode("cp1252"), "encoding.*cp1252.*cp949"),
        ("x,y\n1,2\n".encode("utf-16"), "utf-16"),
        (LONG.encode() * 20 + b"\xb0,1\n", "encoding"),
        ("1 1:1.5 3:2\n2 1:2 1\n3 2:1\n4 1:7\n", "line 2: expected index:value"),
        ("", "no data"),
        ("x,y\n", "no rows"),
        (gzip.compress(LONG.encode())[:-50], "damaged"),
        (b"PAR1\x15\0 and no more", "cannot be read as Parquet"),
        (b"PK\x03\x04 and no more", "damaged"),
    ],
    ids=lambda value: str(value)[-30:],
)
@pytest.mark.parametrize("stream", [False, True])
def test_what_cannot_be_read_is_named(content, message, stream, write, request):
    if stream:
        request.getfixturevalue("streamed")
    with pytest.raises(sw.InputError, match=message):
        sw.fit(write(content))


@pytest.mark.parametrize(
    ("content", "options", "slope"),
    [
        ("when,y\n01/02/2024,0\n03/02/2024,4\n", {"date_format": "%d/%m/%Y"}, 2),
        ("when,y\n20240131,0\n20240202,4\n", {"date_format": "%Y%m%d"}, 2),
        ("at,y\n11:30 PM,0\n1:30 pm,-20\n", {}, 2),
        ("at,y\n2024-01-01 12:00+02:00,0\n2024-01-01 22:00Z,3\n", {}, 6),
        ("x;y\n1.234;0\n1.236;4\n", {"decimal": ","}, 2),
        ("x;y\n1.234;0,5\n1.236;4,5\n", {}, 2),
        ('x,y\n1.001,"0,5"\n1.003,"4,5"\n', {}, 2),
        ("when,y\n12/31/68,0\n01/01/69,2\n", {}, 2),
        ("when,y\nJan 2023,0\nFeb 2023,62\n", {}, 2),
        ("x,y\n(1),0\n−３,4\n", {}, -2),
        ("x;y\n1,5;0\n2,5;2\n3;-200,0\n", {"na": -200}, 2),
        ("x,y\n1,0\n2,2\n3,ca. 12\n", {"na": "ca. 12"}, 2),
        ("기온,y\n1,0\n2,2\n".encode("cp949"), {"encoding": "cp949"}, 2),
        ("x\ty\r\n1\t0\r\n2\t2\r\n".encode("utf-16"), {"encoding": "utf-16"}, 2),
        ("9:9\n7:1\n1:0\n2:2\n", {"sep": ":", "skip": 1, "header": True}, 2),
    ],
)
def test_options_and_spellings(content, options, slope, write):
    assert_allclose(sw.fit(sw.read(write(content), **options)).coef, [slope])


def test_a_type_holds_for_the_whole_file(write, streamed):
    days = [f"0{1 + k % 9}/0{1 + k % 8}/2024" for k in range(2000)] + ["13/01/2024"]
    text = "when;n;late;y\n" + "".join(
        f"{day};{k if k < 1999 else '0,5'};{'' if k < 1500 else 'ab'[k % 2]};{k % 5}\n"
        for k, day in enumerate(days)
    )
    path = write(text)
    expected = pd.read_csv(path, sep=";", decimal=",", parse_dates=["when"], dayfirst=True)
    assert_same(sw.fit(path), sw.fit(expected))


@pytest.mark.parametrize("seed", range(30))
def test_a_mangled_file_gives_a_result_or_an_input_error(seed, write):
    rng = random.Random(seed)
    data = bytearray(
        as_text(table(seed, 22), rng.choice) if seed % 2 else PENGUINS.read_bytes()[:1500]
    )
    for _ in range(rng.choice([1, 3, 30])):
        place = rng.randrange(len(data))
        data[place : place + rng.randrange(4)] = rng.choice(
            [b'"', b",", b"\n", b"\r", b";", b"#", b" ", b"", b"1e999", b"\xff", b"-", b":"]
        )
    try:
        model = sw.fit(write(bytes(data)))
    except sw.InputError as error:
        assert str(error).endswith((".", "?"))  # noqa: PT017
    else:
        assert model.gap <= 1e-8


EXPECTED = json.loads((SHARED / "expected.json").read_text()) if SHARED.is_dir() else []


def least_squares(path):
    """Of the last column on all but the first, with missing values filled and marked."""
    data = pd.read_csv(path, index_col=0, keep_default_na=False, na_values="NA")
    y, X = data.pop(data.columns[-1]), pd.get_dummies(data, dummy_na=True, dtype=float)
    A = np.column_stack([X.fillna(X.mean()), X.isna()])
    return np.mean((A @ np.linalg.lstsq(A, y, rcond=1e-13)[0] - y) ** 2)


@needs_shared
def test_the_reference_tables_are_all_listed():
    assert {Path(entry["file"]).parent.name for entry in EXPECTED} == {"course", "wild"}


@needs_shared
@pytest.mark.parametrize("entry", EXPECTED, ids=lambda entry: entry["file"])
def test_tables_as_they_circulate(entry, tmp_path, run):
    path = SHARED / entry["file"]
    fitted = json.loads(
        run("fit", path, *entry["options"], "--json", "-o", tmp_path / "model.json").out
    )
    assert fitted["rows"] == entry["rows"]
    if "zoo" in path.name:  # a linear program separates its classes
        assert (fitted["status"], fitted["metrics"]["accuracy"]) == ("separated", 1)
    else:
        assert fitted["cost"] == pytest.approx(entry["cost"] or least_squares(path), rel=1e-6)
    with_missing = {
        "auto-mpg.data": 398,
        "penguins.csv": 344,
        "AirQualityUCI.csv": 9471,  # with its last rows, of separators alone
        "seoul.csv": 40569,
        "Telco-Customer-Churn.csv": 7043,
    }
    assert len(
        run("predict", tmp_path / "model.json", path).out.splitlines()
    ) - 1 == with_missing.get(path.name, entry["rows"])


@pytest.mark.parametrize("rows", range(990, 1010, 3))
def test_a_row_of_sums_is_found_across_chunks(rows, write, streamed):
    values = np.random.default_rng(0).integers(10, 99, (rows, 2))
    text = "x,y\n" + "".join(f"{x},{y}\n" for x, y in values)
    assert sw.fit(write(text)).rows == rows
    assert sw.fit(write(text + "{},{}\n".format(*values.sum(axis=0)))).rows == rows


def test_durations_of_more_than_a_day_in_a_workbook(tmp_path):
    with xlsxwriter.Workbook(tmp_path / "book.xlsx") as book:
        sheet, elapsed = book.add_worksheet(), book.add_format({"num_format": "[h]:mm:ss"})
        sheet.write_row(0, 0, ["took", "cost"])
        for row, hours in enumerate([1.5, 23, 25.5, 49, 3, 200], 1):
            sheet.write(row, 0, hours / 24, elapsed)
            sheet.write(row, 1, 2 * hours + 1)
    model = sw.fit(tmp_path / "book.xlsx")
    assert_allclose([*model.coef, model.intercept], [2, 1])


@pytest.mark.parametrize("chunked", [False, True])
def test_a_spreadsheets_subtotals_are_left_out(chunked, write, request):
    if chunked:
        request.getfixturevalue("streamed")
    groups = (f"g{g},1,{g + 2}\ng{g},2,{g + 4}\ng{g} Total,3,{2 * g + 6}\n" for g in range(600))
    with pytest.warns(sw.DataWarning, match="subtotals in line 4 and"):
        model = sw.fit(write("region,x,y\n" + "".join(groups)), features="x", se=None)
    assert (model.rows, model.coef[0]) == (1200, pytest.approx(2))


@pytest.mark.parametrize("start", ["", "\ufeff"])
@pytest.mark.parametrize("end", ["\n", "\r\n"])
def test_files_joined_end_to_end(start, end, write):
    pieces = "x (m),y\n1,3\n2,5\n", "x (m),y\n3,7\n4,9\n"
    model = sw.fit(write("".join(start + piece for piece in pieces).replace("\n", end)))
    assert (model.rows, model.coef[0]) == (4, pytest.approx(2))


@pytest.mark.parametrize("kind", [str, Path])
def test_a_list_of_files(kind, write):
    paths = write("x,y\n1,3\n2,5\n", "a.csv"), write("y,x\n7,3\n", "b.csv")
    model = sw.fit([kind(path) for path in paths])
    assert_allclose(model.predict([kind(path) for path in paths]), [3, 5, 7])
