"""What each column is taken to hold, and that what a source declares is believed."""

import datetime
import io
import json
import zipfile

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyreadstat
import pytest
import xlsxwriter
from numpy.testing import assert_allclose
from problems import draw
from scipy import sparse
from sklearn.datasets import dump_svmlight_file, load_svmlight_file

import slopewise as sw

Y = np.sin(np.arange(40.0))


def as_csv(write, **columns):
    return write(pd.DataFrame(columns | {"y": Y}).to_csv(index=False))


def test_flagged_numbers_are_refused_with_a_remedy_that_works(write):
    path = as_csv(write, x=[f"{100 + k % 15} {'b' * (k % 4 > 0)}" for k in range(40)])
    with pytest.raises(sw.InputError, match=r'"x".*such as "b".*categorical'):
        sw.fit(path)
    assert sw.fit(path, categorical="x").rows == 40
    assert sw.fit(as_csv(write, x=["36 months", "60 months"] * 20)).features == ["x=60 months"]


def test_a_compact_timestamp_is_a_date(write):
    assert_allclose(sw.fit(write("d,y\n20141013T000000,0\n20141015T120000,5\n")).coef, [2])


@pytest.mark.parametrize(
    ("name", "values", "kept"),
    [
        *((name, range(1, 41), False) for name in ["rownames", "No", "S.No.", "PassengerId"]),
        *((name, [7, *range(7, 397, 10)], False) for name in ["id", "user_id", "Order ID"]),
        *((name, range(1, 41), True) for name in ["x", "s", "paid", "acid"]),
        ("year", range(1980, 2020), True),
        ("NO", np.arange(40) ** 2, True),
        ("id", [1, 2] * 20, True),
    ],
)
def test_counters_and_identifiers(name, values, kept, write):
    assert (name in sw.fit(as_csv(write, **{name: values, "z": Y**2})).features) == kept


@pytest.mark.parametrize("stream", [False, True])
def test_zero_padded_codes_are_levels_wherever_they_come(stream, write, request):
    if stream:
        request.getfixturevalue("streamed")
    model = sw.fit(write("zip,y\n" + "10001,1\n94110,2\n" * 2000 + "02134,7\n"))
    assert model.features == ["zip=10001", "zip=94110"]
    assert_allclose(model.predict({"zip": [2134, 94110]}), [7, 2])


@pytest.mark.parametrize(
    ("values", "options"),
    [
        (["AA", "Aa", "aa"] * 2, {}),
        (["AA", "Aa", "aa", "b"] * 2, {"categorical": "g"}),
        (pd.Categorical(["AA", "Aa", "aa", "NA"] * 2), {}),
    ],
)
def test_case_can_be_meaning(values, options):
    table = pd.DataFrame({"g": values, "y": pd.factorize(np.array(values))[0] + 0.5})
    assert_allclose(sw.fit(table, **options).predict(table), table.y)


@pytest.fixture
def declared():
    rng = np.random.default_rng(0)
    columns = {
        "district": rng.integers(1, 5, 200).astype(str),
        "dose": pd.Categorical(
            rng.choice(["low", "mid", "high"], 200), ["low", "mid", "high"], True
        ),
        "site": pd.Categorical(rng.choice([10, 20, 30], 200)),
        "x": rng.normal(size=200),
        "y": pd.Categorical(rng.choice(["control", "case"], 200), ["control", "case"]),
    }
    return pd.DataFrame(columns)


@pytest.mark.parametrize("shuffled", [False, True])
def test_a_frame_gives_one_model_in_every_form(declared, shuffled, tmp_path):
    expected, frame = (
        sw.fit(declared),
        declared.sample(frac=1, random_state=0) if shuffled else declared,
    )
    assert expected.classes == ["control", "case"]
    assert expected.features[2:] == [
        "district=4",
        "dose=mid",
        "dose=high",
        "site=20",
        "site=30",
        "x",
    ]
    frame.to_parquet(tmp_path / "one.parquet", row_group_size=7)
    frame.rename_axis("key").to_parquet(tmp_path / "named.parquet")
    frame.to_feather(tmp_path / "table.arrow")
    frame.to_parquet(tmp_path / "folder", partition_cols=["district", "site"])
    forms = [frame, pa.table(frame), dd.from_pandas(frame, 3, sort=False)]
    forms.append(forms[-1].shuffle("x"))
    names = ["one.parquet", "named.parquet", "table.arrow", "folder", "folder/**/*.parquet"]
    for form in [*forms, *(tmp_path / name for name in names)]:
        model = sw.fit(form)
        assert (model.features, model.classes) == (expected.features, expected.classes)
        assert_allclose(model.parameters, expected.parameters, rtol=1e-7)


def test_polars_declares_an_order_with_an_enum(tmp_path):
    cells = ["low", "mid", "high", "mid"]
    frame = pl.DataFrame({"a": cells, "b": cells, "y": [1, 2, 4, 3]})
    frame = frame.cast({"a": pl.Enum(["mid", "low", "high"]), "b": pl.Categorical})
    frame.write_parquet(tmp_path / "table.parquet")
    for form in (frame, frame.to_arrow(), tmp_path / "table.parquet"):
        assert sw.fit(form).features == ["a=low", "a=high", "b=low", "b=mid"]


def test_a_category_of_numbers_predicts_numbers(tmp_path):
    table = pd.DataFrame({"x": [1, 2, 3, 4, 5], "y": pd.Categorical([0, 1, 0, 1, 1])})
    sw.fit(table).save(tmp_path / "model.json")
    model = sw.load(tmp_path / "model.json")
    assert model.predict(table).tolist() == [0, 0, 1, 1, 1]
    assert model.evaluate(table.astype(int))["accuracy"] == 0.6


def test_a_partitions_key_is_a_column_but_not_the_target(tmp_path):
    frame = pl.DataFrame({"x": Y, "y": Y + np.arange(40) % 2 * 3, "year": 2020 + np.arange(40) % 2})
    for year in (2020, 2021):
        (tmp_path / f"year={year}").mkdir()
        frame.filter(year=year).drop("year").write_parquet(tmp_path / f"year={year}/0.parquet")
    model = sw.fit(tmp_path)
    assert dict(zip(model.features, model.coef, strict=True)) == pytest.approx({"year": 3, "x": 1})


@pytest.mark.parametrize("seed", range(8))
def test_a_shuffled_dask_frame_keeps_its_rows_together(seed):
    x, g = np.random.default_rng(seed).integers(0, 9, (2, 4000))
    frame = dd.from_pandas(pd.DataFrame({"x": x, "g": g, "y": 2 * x}), 16).sort_values("g")
    assert_allclose(sw.fit(frame[["x"]], frame.y).coef, [2])


@pytest.mark.parametrize("zero_based", [False, True])
def test_libsvm_as_scikit_learn_reads_it(zero_based, tmp_path):
    X, y = draw("squared", 30)
    dump_svmlight_file(X, y, path := str(tmp_path / "t"), zero_based=zero_based, query_id=range(30))
    X, y = load_svmlight_file(path)
    expected = sw.fit(X.toarray(), y)
    assert_allclose(sw.fit(path).coef, expected.coef)
    assert_allclose(expected.predict(path), expected.predict(X))
    assert_allclose(sw.fit(sparse.dok_array(X), y).coef, expected.coef)


def test_times_in_a_1904_workbook(tmp_path):
    with xlsxwriter.Workbook(tmp_path / "book.xlsx", {"date_1904": True}) as book:
        sheet, clock = book.add_worksheet(), book.add_format({"num_format": "hh:mm"})
        sheet.write_row(0, 0, ["at", "y"])
        for row, hours in enumerate([1.5, 10.25, 23], 1):
            sheet.write(row, 0, hours / 24, clock)
            sheet.write(row, 1, 2 * hours + 1)
    assert_allclose(sw.fit(tmp_path / "book.xlsx").parameters, [[1, 2]])


def test_times_in_an_opendocument_workbook(tmp_path):
    from odf import opendocument, table, text

    book, sheet = opendocument.OpenDocumentSpreadsheet(), table.Table(name="data")
    rows = [[{"valuetype": "string"}] * 2]
    for hour in (1, 10, 23):
        time = {"valuetype": "time", "timevalue": f"PT{hour:02}H30M00S"}
        rows.append([time, {"valuetype": "float", "value": 2 * hour + 2}])
    for cells in rows:
        sheet.addElement(row := table.TableRow())
        for name, settings in zip(["at", "y"], cells, strict=True):
            row.addElement(cell := table.TableCell(**settings))
            cell.addElement(text.P(text=name))
    book.spreadsheet.addElement(sheet)
    book.save(tmp_path / "book.ods")
    assert_allclose(sw.fit(tmp_path / "book.ods").parameters, [[1, 2]])


def zipped(*members):
    with zipfile.ZipFile(content := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, data in members:
            archive.writestr(name, data)
    return content.getvalue()


def test_other_formats(write, tmp_path):
    when = [datetime.date(2020, 1, 1 + k * k % 23) for k in range(40)]
    frame = pd.DataFrame({"k": ["a", "b"] * 20, "x": Y**2, "when": when, "y": Y})
    text, expected = frame.to_csv(index=False), sw.fit(frame)
    pl.DataFrame(frame).write_ndjson(tmp_path / "lines")
    pl.DataFrame(frame).write_json(tmp_path / "array")
    pl.DataFrame(frame).write_ipc_stream(tmp_path / "stream")
    for kind in ("bz2", "xz"):
        frame.to_csv(tmp_path / kind, index=False, compression=kind)
    for kind in ("dta", "sav", "xport"):
        getattr(pyreadstat, f"write_{kind}")(frame, tmp_path / kind)
    write(zipped(("README.txt", "About"), ("t.csv", text), ("__MACOSX/._t.csv", "")), "zip")
    write(zipped(("t.parquet", frame.to_parquet())), "zipped parquet")
    kinds = (
        "@attribute k {a,b}\n@attribute x real\n@attribute when date yyyy-MM-dd\n@attribute y real"
    )
    write(f"% about\n@relation t\n{kinds}\n@data\n" + text.partition("\n")[2], "arff")
    for path in tmp_path.iterdir():
        assert_allclose(sw.fit(path).parameters, expected.parameters, rtol=1e-7, err_msg=path.name)


@pytest.mark.parametrize("kind", ["dta", "sav"])
def test_value_labels_and_missing_codes(kind, tmp_path):
    code = "a" if kind == "dta" else 99
    frame = pd.DataFrame({"dose": [1, 2, 3, 1] * 10, "age": [code, *range(20, 59)], "y": Y})
    labels = {"dose": {1: "low", 2: "mid", 3: "high"}, "age": {code: "refused"}}
    missing = {"missing_user_values" if kind == "dta" else "missing_ranges": {"age": [code]}}
    getattr(pyreadstat, f"write_{kind}")(
        frame, tmp_path / "t", variable_value_labels=labels, **missing
    )
    model = sw.fit(tmp_path / "t")
    assert (model.features, model.rows) == (["dose=mid", "dose=high", "age"], 39)


@pytest.mark.parametrize(
    ("content", "name"),
    [
        (b"\x89HDF\r\n", "is HDF5"),
        (b"SQLite format 3\0", "is SQLite"),
        (b"<!DOCTYPE html>\n<p>1,2", "HTML"),
        (zipped(("a.csv", "x"), ("b.csv", "y")), '"a.csv", "b.csv", not one table'),
    ],
    ids=lambda value: str(value)[:12],
)
def test_any_other_format_is_refused_by_name(content, name, write):
    with pytest.raises(sw.InputError, match=name):
        sw.fit(write(content))


def test_numbers_typed_as_text_in_a_workbook_follow_its_decimal_mark(tmp_path):
    cells = {"x": ["1,5", "2,5", "3,25"], "y": ["1.500", "2.500", "3.250"]}
    pd.DataFrame(cells).to_excel(tmp_path / "book.xlsx", index=False)
    assert_allclose(sw.fit(tmp_path / "book.xlsx").coef, [1000])


def test_a_list_of_dicts_has_the_column_order_of_json(write):
    rows = [{"b": 1.0, "y": 2.0}] + [{"a": k % 7, "b": k % 5, "y": y} for k, y in enumerate(Y)]
    for data in (rows, write(json.dumps(rows), "rows.json")):
        model = sw.fit(data)
        assert (model.features, model.targets) == (["a", "b"], ["y"])


@pytest.mark.parametrize("dtype", ["float32", "Float32", "float32[pyarrow]"])
@pytest.mark.parametrize("mark", [-99.9, "-3.4028235e38"])
def test_a_missing_mark_is_compared_in_single_precision(dtype, mark, tmp_path):
    x = np.arange(40.0)
    x[[3, 9]] = float(mark)
    frame = pd.DataFrame({"x": x.astype("float32"), "y": Y}).astype({"x": dtype})
    frame.to_parquet(tmp_path / "table.parquet")
    for data in (frame, tmp_path / "table.parquet"):
        model = sw.fit(sw.read(data, na=[mark, 1e300]), missing="drop")
        assert model.rows == 38
        assert_allclose(model.coef, np.polyfit(x[x >= 0], Y[x >= 0], 1)[:1], rtol=1e-5)


@pytest.mark.parametrize("index", [range(5, 45), range(200, 80, -3)])
def test_a_named_range_index_is_a_column_where_it_is_named(index, tmp_path, monkeypatch):
    monkeypatch.setattr("slopewise.readers.formats.columnar.CHUNK_CELLS", 1)
    monkeypatch.setattr("slopewise.readers.formats.columnar.MIN_CHUNK_ROWS", 15)
    frame = pd.DataFrame({"x": np.cos(Y), "y": Y}, pd.RangeIndex.from_range(index, name="t"))
    frame.to_parquet(tmp_path / "table.parquet")
    table = pa.Table.from_pandas(frame)
    with pa.ipc.new_file(tmp_path / "table.arrow", table.schema) as file:
        file.write(table)
    for data in (tmp_path / "table.parquet", tmp_path / "table.arrow", table):
        model = sw.fit(data)
        assert (model.features, model.targets) == (["x"], ["y"])
        assert_allclose(sw.fit(data, formula="y ~ t").coef, np.polyfit(index, Y, 1)[:1])
    with pytest.raises(sw.InputError, match='no column "t"'):
        sw.fit(table.slice(10), formula="y ~ t")


def test_a_missing_mark_is_no_level_of_a_single_precision_column():
    columns = {"g": np.float32([1.5, 2.5, 2.5, -99.9] * 10), "y": Y}
    model = sw.fit(sw.read(columns, na=-99.9), categorical="g", missing="drop")
    assert (model.features, model.rows) == (["g=2.5"], 30)
