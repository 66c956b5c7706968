"""Separators, headers of several rows, totals, and the options that carry over to new files."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import slopewise as sw


@pytest.fixture
def lines(write):
    return lambda text, name="table.csv": write(text.replace(" / ", "\n") + "\n", name)


@pytest.mark.parametrize("sep", ",;\t|")
@pytest.mark.parametrize("inner", [*",;\t| ", "||"])
@pytest.mark.parametrize("header", [True, False])
def test_what_lies_within_quotes_separates_nothing(sep, inner, header, write):
    rows = [[f'"{inner}{"ab"[k % 2]}{inner}z"', str(k), str(2 * k + k % 2)] for k in range(12)]
    if header:
        rows.insert(0, ["kind", "x", "y"])
    assert_allclose(sw.fit(write("\n".join(map(sep.join, rows)))).coef, [1, 2])


def test_a_bar_within_every_row_does_not_beat_the_comma(write):
    text = "kind,x,y\n" + "".join(f"{'ab'[k % 2]}|z,{k},{2 * k + k % 2}\n" for k in range(12))
    assert_allclose(sw.fit(write(text)).coef, [1, 2])


@pytest.mark.parametrize(
    "new", ["z:x / 0:1 / 0:2", "x,z / 1,0 / 2,0", "x;z / 1,0;0 / 2,0;0", "1:0 / 2:0", "1,0 / 2,0"]
)
def test_the_separator_carries_over_unless_the_file_plainly_has_another(new, lines, tmp_path):
    training = sw.read(lines("x:z:y / 1:0:2 / 2:1:7 / 3:0:6 / 4:1:11"), sep=":")
    sw.fit(training).save(tmp_path / "model.json")
    assert_allclose(sw.load(tmp_path / "model.json").predict(lines(new)), [2, 4])


def test_skipped_lines_carry_over_only_above_the_models_names(lines):
    path = lines("x,y / 9,9 / x,y / 1,2 / 2,4 / 3,6", "training.csv")
    model = sw.fit(sw.read(path, skip=2))
    for new in (path, lines("x,y / 1,0 / 2,0 / 3,0"), lines("1 / 2 / 3", "bare.csv")):
        assert_allclose(model.predict(new), [2, 4, 6])


def test_the_lack_of_a_header_carries_over(lines):
    path = lines("2019,2020 / 5,6 / 7,8", "training.csv")
    model = sw.fit(sw.read(path, header=False))
    assert_allclose(model.predict(path), [2020, 6, 8])
    assert_allclose(model.predict(lines("size / 1 / 2")), [2, 3])


def test_the_sheet_carries_over_if_the_workbook_has_it(tmp_path):
    old, new = (pd.DataFrame({"x": x, "y": 2 * x}) for x in (np.arange(9), np.arange(1, 9)))
    with pd.ExcelWriter(tmp_path / "both.xlsx") as book:
        old.to_excel(book, sheet_name="old", index=False)
        new.to_excel(book, sheet_name="new", index=False)
    new.to_excel(tmp_path / "plain.xlsx", index=False)
    model = sw.fit(sw.read(tmp_path / "both.xlsx", sheet="new"))
    for name in ("both.xlsx", "plain.xlsx"):
        assert_allclose(model.predict(tmp_path / name), new.y)


@pytest.mark.parametrize("rows", [4, 30])
def test_a_surveys_second_header_row(rows, lines):
    answers = [f"{7 + k},{['No', 'Yes'][k % 2]},{'FFM'[k % 3]}" for k in range(rows)]
    path = lines(" / ".join(["id,Smokes,Sex", ",Response,Response", *answers]))
    model = sw.fit(path)
    assert (model.features, model.classes, model.rows) == (["Smokes=Yes"], ["F", "M"], rows)
    assert len(model.predict(path)) == rows
    assert sw.fit(sw.read(path, header=True)).rows == rows + 1


@pytest.mark.parametrize(
    ("header", "names"),
    [
        ("id,Q1,Q2,Q3 / Response ID,Have you a cat?,A dog?,Your sex?", ["Q1", "Q2"]),
        ("id,Pets,,Sex / ,Cat,Dog,Response", ["Pets Cat", "Pets Dog"]),
    ],
)
def test_questions_and_tick_boxes(header, names, lines):
    answers = [f"{k},{['Cat,', 'Cat,Dog', ',Dog'][k % 3]},{'FM'[k % 2]}" for k in range(15)]
    model = sw.fit(lines(" / ".join([header, *answers])))
    assert (model.classes, model.rows) == (["F", "M"], 15)
    assert [name.partition("=")[0] for name in model.features] == names


@pytest.mark.parametrize("units", ["(mph),(ft)", "[m/s],%", ",(ft)", "-,$"])
def test_a_row_of_units_is_neither_names_nor_data(units, lines):
    with pytest.warns(sw.DataWarning, match="1 row below the names"):
        model = sw.fit(lines(f"speed,distance / {units} / 1,2 / 2,5 / 4,4 / 5,9"))
    assert (model.features, model.targets, model.rows) == (["speed"], ["distance"], 4)


def test_rows_of_numbers_are_no_headings(lines):
    assert sw.fit(lines("5,5,7,7 / 1,2,1,2 / 3,4,5,6")).rows == 3


def test_a_first_row_with_gaps_is_data(lines):
    assert sw.fit(lines("x,g,y / ,a,no / 1,a,yes / 2,b,no / 3,b,yes / 4,a,no")).rows == 5


COUNTS = " / ".join(f"{'ab'[k % 2]},{k % 5},{k * k},{k % 3},{k % 7}" for k in range(12))
MORNING_AND_NOON = ["morning in", "morning out", "noon in", "noon out"]


@pytest.mark.parametrize(
    ("header", "names"),
    [
        ("stop,morning,,noon, / ,in,out,in,out", MORNING_AND_NOON),
        ("Riders /  / ,morning,,noon, / stop,in,out,in,out", MORNING_AND_NOON),
        ("stop,morning,morning,noon,noon / stop,in,out,in,out", MORNING_AND_NOON),
        ("stop,2019,,2020, / ,in,out,in,out", ["2019 in", "2019 out", "2020 in", "2020 out"]),
        ("stop,in,,out, / ,2019,2020,2019,2020", ["in 2019", "in 2020", "out 2019", "out 2020"]),
        ("stop,age,pets,,y / ,Response,cat,dog,Response", ["age", "pets cat", "pets dog", "y"]),
        ("stop,q,,, / ,a,,b, / ,i,o,i,o", ["q a i", "q a o", "q b i", "q b o"]),
        (",morning,morning,noon,noon / ,in,out,in,out / stop,,,,", MORNING_AND_NOON),
        ("Source,ACME,,, / ,a,b,c,d", ["a", "b", "c", "d"]),
        (",first,,second, / stop,a,b,c,d", ["a", "b", "c", "d"]),
    ],
)
def test_headings_that_span_columns(header, names, lines):
    model = sw.fit(path := lines(f"{header} / {COUNTS}"))
    assert (model.features[1:] + model.targets, model.rows) == (names, 12)
    assert len(model.predict(path)) == 12


def test_a_model_that_knows_the_lower_names_alone_still_finds_them(lines):
    model = sw.fit(path := lines(f",in,out,in,out / {COUNTS}"))
    expected = model.predict(path)
    assert_allclose(model.predict(lines(f"stop,am,,pm, / ,in,out,in,out / {COUNTS}")), expected)


def with_subtotals(label, above, groups, share=False):
    rng, rows = np.random.default_rng(0), ["region,item,year,x,y"]
    for group in range(groups):
        x, y = rng.integers(100, 900, (2, 3 + group % 2))
        year = rng.integers(2000, 2020, len(x) + 1) if share else np.full(len(x) + 1, 2020)
        items = [f"r{group % 9},i{k},{year[k]},{x[k]},{y[k]}" for k in range(len(x))]
        total = f'r{group % 9},{label.format(group)},{year[-1]},"{x.sum():,}",{y.sum()}'
        rows += [*items, total] if above else [total, *items]
    return " / ".join(rows)


@pytest.mark.parametrize("label", ["소계", "Yhteensä", "Yhteensä r{}", "r{} 小計", ""])
@pytest.mark.parametrize("above", [True, False])
def test_subtotals_in_any_language(label, above, lines):
    with pytest.warns(sw.DataWarning, match="Left out the subtotals in line [25] and 3 more"):
        assert sw.fit(lines(with_subtotals(label, above, 4)), features="x").rows == 14


def test_subtotals_are_found_beyond_the_first_rows(lines, streamed, monkeypatch):
    monkeypatch.setattr("slopewise.readers.formats.totals.SAMPLE_ROWS", 400)
    assert sw.fit(lines(with_subtotals("Yhteensä", True, 200)), features="x").rows == 700


def test_rows_that_sum_only_some_columns_are_named(lines):
    path = lines(with_subtotals("Yhteensä", True, 4, share=True))
    with pytest.warns(sw.DataWarning, match="Kept line 5 and 3 more.*subtotals"):
        assert sw.fit(path, features="x").rows == 18


def test_subtotals_can_be_kept_as_a_level(lines):
    model = sw.fit(lines(with_subtotals("소계", True, 4)), categorical="item")
    assert (model.rows, "item=소계" in model.features) == (18, True)


def test_a_total_that_holds_no_sums_is_named(lines):
    rows = ["a,1,3", "b,2,5", "소계,2,2", *(f"a,{k},{k % 3}" for k in range(5)), "Total,9,9"]
    with pytest.warns(sw.DataWarning, match=r'Kept the rows labelled "소계"\.'):
        assert sw.fit(lines(" / ".join(["g,x,y", *rows]))).rows == 8


def test_a_design_of_one_two_and_three_has_no_subtotals(lines):
    rows = [f"{'abc'[k % 3]},{k % 3 + 1},{k * k % 17}" for k in range(30)]
    model = sw.fit(lines(" / ".join(["arm,dose,y", *rows])))
    assert model.rows == 30
    assert not any("subtotal" in note for note in model.notes)


@pytest.mark.parametrize(
    ("label", "rows"), [("Totals", 2), ("Total général", 2), ("Totals", 9), ("Yhteensä", 9)]
)
def test_a_row_of_totals_gets_a_prediction(label, rows, lines):
    model = sw.fit({"x": [1, 2, 3, 5], "z": [0, 4, 1, 1], "y": [2, 4, 6, 10]})
    k = np.arange(1, rows + 1)
    body = [f"{x},{x % 4},{x * x}" for x in k]
    path = lines(" / ".join(["x,z,w", *body, f"{label},{(k % 4).sum()},{(k * k).sum()}"]))
    with pytest.warns(sw.DataWarning, match=f"line {rows + 2}, which sums up"):
        assert_allclose(model.predict(path), [*(2 * k), 5.5])


SALES = " / ".join(f"{k % 7}.5,{k * k % 11},{k}" for k in range(20))


@pytest.mark.parametrize("headings", ["Sales,,Profit", "Sales,Sales,Profit"])
@pytest.mark.parametrize("last", ["1,2,3", "2020,2,3"])
def test_years_under_a_heading_are_joined_to_it(headings, last, lines):
    model = sw.fit(path := lines(f"{headings} / 2020,2021,2021 / {SALES} / {last}"))
    assert model.features + model.targets == ["Sales 2020", "Sales 2021", "Profit 2021"]
    assert model.rows == len(model.predict(path)) == 21


@pytest.mark.parametrize("header", ["a,b,y / 2020,2021,2021", "a,a,y / 2020,2021,2022"])
def test_years_that_are_not_joined_are_warned_of(header, lines):
    path = lines(f"{header} / {SALES}")
    with pytest.warns(sw.DataWarning, match="Line 2 was read as data, but looks like a second"):
        assert sw.fit(path).rows == 21
    assert "second header" not in str(sw.fit(sw.read(path, header=True)).notes)


def test_columns_of_years_are_data(lines):
    rows = " / ".join(f"{1900 + k},{1950 + k * k % 11},{1990 + k % 7}" for k in range(20))
    model = sw.fit(lines(f"born,born,died / {rows}"))
    assert model.rows == 20
    assert "second header" not in str(model.notes)


def panel(units):
    index = pd.MultiIndex.from_product([units, range(2000, 2005)], names=["g", "year"])
    x = np.sin(np.arange(len(index)))
    return pd.DataFrame({"x": x, "y": 2 * x + index.codes[0]}, index)


@pytest.mark.parametrize("units", [["a", "b", "c"], [11, 12, 13]])
@pytest.mark.parametrize("corner", [(0, 0), (3, 2), (0, 27)])
def test_merged_cells_repeat_their_value(units, corner, tmp_path):
    frame = panel(units)
    path = tmp_path / "panel.xlsx"
    with pd.ExcelWriter(path) as book:
        frame.swaplevel().sort_index().to_excel(book, sheet_name="by year")
        frame.to_excel(book, sheet_name="R&D", startrow=corner[0], startcol=corner[1])
    model = sw.fit(sw.read(path, sheet="R&D"), formula="y ~ x | g")
    assert model.rows == 15
    assert_allclose(model.predict(path), frame.y, atol=1e-9)
    assert 'merged cells of "g"' in str(model.notes)


def test_an_empty_cell_that_is_not_merged_stays_missing(tmp_path):
    path = tmp_path / "panel.xlsx"
    with pd.ExcelWriter(path, engine="xlsxwriter") as book:
        panel(["a", "b", "c"]).to_excel(book)
        book.sheets["Sheet1"].write_row(16, 1, [2000, 0.5, 9])
    assert sw.fit(path, formula="y ~ x + g", missing="drop").rows == 15


def test_merged_cells_that_cannot_be_told_are_warned_of(tmp_path):
    frame = panel(["a", "b", "c"])
    frame.to_excel(path := tmp_path / "panel.ods", engine="odf")
    with pytest.warns(sw.DataWarning, match='"g" were read as missing, but may be merged'):
        sw.fit(path, formula="y ~ x + g")
    frame.to_excel(path, engine="odf", merge_cells=False)
    assert_allclose(sw.fit(path, formula="y ~ x + g").predict(path), frame.y, atol=1e-9)
