"""Every distinct label is a level, however it is spelled, stored or used."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import slopewise as sw
from slopewise.readers.table import Text
from slopewise.terms.levels import Levels

GROUPS = 30
GROUP = np.arange(600) % GROUPS
SPELLINGS = {
    "beyond a float": [10**17 + k for k in range(GROUPS)],
    "beyond int64": [2**63 + k * (k % 2) - k * (1 - k % 2) for k in range(GROUPS)],
    "beyond 64 bits": [10**25 + k for k in range(GROUPS)],
    "trailing zeros": [f"{1 + k // 3}.1{'0' * (k % 3)}" for k in range(GROUPS)],
    "leading zeros": [f"{'0' * (k % 3)}{1 + k // 3}" for k in range(GROUPS)],
    "a word among numbers": [*map(str, range(GROUPS - 1)), "A7"],
}


@pytest.fixture(scope="module")
def panel():
    rng = np.random.default_rng(0)
    effect = rng.normal(size=GROUPS)[GROUP]
    x = effect + rng.normal(size=len(GROUP))
    return pd.DataFrame({"x": x, "g": GROUP, "y": x + 4 * effect + rng.normal(size=len(GROUP))})


def stored(table, form, folder):
    if form == "csv":
        table.to_csv(folder / "table.csv", index=False)
        return folder / "table.csv"
    if form == "lists":
        return {name: table[name].tolist() for name in table}
    return table


@pytest.mark.parametrize("role", ["absorb", "cluster", "categorical"])
@pytest.mark.parametrize("form", ["csv", "pandas", "lists"])
@pytest.mark.parametrize("spelling", SPELLINGS)
@pytest.mark.parametrize("gap", [False, True])
def test_labels_stay_apart(panel, spelling, form, role, gap, tmp_path):
    labels = pd.Series([SPELLINGS[spelling][k] for k in GROUP], dtype=object)
    plain, spelled = panel.assign(g=[f"level {k}" for k in GROUP]), panel.assign(g=labels)
    if gap:
        plain.loc[5, "g"] = spelled.loc[5, "g"] = None
    data = stored(spelled, form, tmp_path)
    expected, model = (sw.fit(table, **{role: "g"}) for table in (plain, data))
    assert model.coef[0] == pytest.approx(expected.coef[0])
    assert model.std_err[0] == pytest.approx(expected.std_err[0])
    model.save(tmp_path / "model.json")
    assert_allclose(sw.load(tmp_path / "model.json").predict(data), expected.predict(plain))


@pytest.mark.parametrize("kind", [pl.UInt64, pl.Int128, pl.Decimal(38, 0)])
def test_hashes_with_a_null_stay_apart(panel, kind):
    hashes = [None] + [2**64 - 1 - int(k) for k in GROUP[1:]]
    frame = pl.from_pandas(panel).with_columns(g=pl.Series(hashes, dtype=pl.UInt64).cast(kind))
    nullable = panel.assign(g=pd.array(hashes, "UInt64"))
    expected = sw.fit(panel[1:], absorb="g").coef
    assert_allclose(sw.fit(frame, absorb="g").coef, expected)
    assert_allclose(sw.fit(nullable, absorb="g").coef, expected)


def test_a_column_may_be_a_number_and_a_label_at_once(panel, write):
    table = panel.assign(g=[SPELLINGS["trailing zeros"][k] for k in GROUP])
    model = sw.fit(write(table.to_csv(index=False)), formula="y ~ x + g", cluster="g")
    expected = sw.fit(table.astype({"g": float}), formula="y ~ x + g", cluster=GROUP)
    assert_allclose(model.coef, expected.coef)
    assert_allclose(model.std_err, expected.std_err)


def test_one_part_of_a_stream_may_hold_text_and_another_integers(panel, write, streamed):
    table = panel.assign(g=GROUP.astype(str))
    table.loc[599, "g"] = "."
    model = sw.fit(write(table.to_csv(index=False)), absorb="g")
    assert_allclose(model.predict(panel), sw.fit(panel[:599], absorb="g").predict(panel))


def test_a_new_identifier_is_not_taken_for_its_neighbour():
    for levels in (Levels(np.array([10**17])), Levels(labels=[str(10**17)])):
        assert_array_equal(levels.codes(np.array([10**17, 10**17 + 1])), [0, -1])
        assert_array_equal(levels.codes(Text(np.arange(2), [str(10**17 + 1), "1e17"])), [-1, 0])


def test_spellings_are_matched_only_where_training_did_not_tell_them_apart():
    assert Levels(labels=["007", "North"]).find("7.0") == 0
    assert Levels(labels=["007", "North"]).find(" north") == 1
    assert Levels(labels=["1.1", "1.10", "2.1"]).find("2.10") == -1
    assert Levels(labels=["Aa", "aa", "Bb"]).find("BB") == -1


@pytest.mark.parametrize(
    ("labels", "levels"),
    [
        (["AA", "Aa", "aa", "nocall"], 4),
        (["aX3f", "AX3F", "b7Qz"], 3),
        (["male", "Male", "MALE", "Female"], 2),
        (["McDonald", "mcdonald", "Smith"], 2),
    ],
)
def test_labels_that_differ_by_case_are_named_in_a_warning(labels, levels):
    table = {"g": labels * 10, "y": np.arange(10.0 * len(labels))}
    with pytest.warns(sw.DataWarning, match=f'differ only by case.*"{labels[1]}"'):
        model = sw.fit(table)
    assert len(model.features) == levels - 1


def test_a_constant_text_column_adds_no_feature():
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"x": rng.normal(size=500), "g": rng.choice(["a", "b", None], 500)})
    y = rng.normal(size=500)
    model, expected = sw.fit(table.assign(same="k"), y), sw.fit(table, y)
    assert_allclose(model.coef, expected.coef)
    assert_allclose(model.std_err, expected.std_err)


def test_int32_does_not_overflow_in_a_product_with_levels():
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"income": rng.integers(20_000, 200_000, 400), "g": ["a", "b"] * 200})
    table["y"] = rng.random(400) < table.income / 200_000
    options = {"formula": "y ~ income * g", "penalty": sw.Ridge(0.1)}
    narrow = sw.fit(table.astype({"income": "int32"}), **options)
    assert_allclose(narrow.coef, sw.fit(table, **options).coef)


@pytest.mark.parametrize("form", ["csr", "csc", "coo", "bsr"])
@pytest.mark.parametrize("index", [-1, 10**6])
def test_a_sparse_matrix_with_an_index_out_of_range_is_refused(form, index):
    matrix = sparse.csr_array(np.eye(8, 4) + 1).asformat(form)
    (matrix.col if form == "coo" else matrix.indices)[-1] = index
    with pytest.raises(sw.InputError, match="sparse matrix is malformed"):
        sw.fit(matrix, np.arange(8.0))


@pytest.mark.parametrize(
    "options",
    [
        {"absorb": "g"},
        {"cluster": "g"},
        {"formula": "y ~ x + factor(g)"},
        {"formula": "y ~ x + pool(g)"},
    ],
)
@pytest.mark.parametrize("layout", ["two files", "one file", "streamed"])
def test_an_integer_written_as_a_float_is_the_same_level(panel, options, layout, tmp_path, request):
    first, second = panel[:20], panel[20:].astype({"g": float})
    expected = sw.fit(panel, **options)
    data = [tmp_path / "first.csv", tmp_path / "second.csv"]
    first.to_csv(data[0], index=False)
    if layout == "two files":
        second.to_csv(data[1], index=False)
    else:
        data = data[0]
        second.to_csv(data, index=False, header=False, mode="a")
    if layout == "streamed":
        request.getfixturevalue("streamed")
    model = sw.fit(data, **options)
    assert model.features == expected.features
    assert_allclose(model.std_err[0], expected.std_err[0], rtol=1e-5)
    assert_allclose(model.predict(data), expected.predict(panel), atol=1e-5)


def test_only_a_single_zero_after_an_integer_is_ignored():
    labels = ["1", "1.0", "1.00", "01.0", "1.1", "1.10", "-2", "-2.0"]
    table = {"g": labels * 5, "y": np.arange(40.0), "x": np.arange(40.0) ** 2}
    levels = sw.fit(table, absorb="g").absorbed()["level"]
    assert set(levels) == {"1", "1.00", "01.0", "1.1", "1.10", "-2"}
    saved_with_both = Levels(labels=["1", "1.0"])
    assert [saved_with_both.find("1"), saved_with_both.find("1.0")] == [0, 1]


@pytest.mark.parametrize("role", ["absorb", "cluster"])
@pytest.mark.parametrize("form", ["csv", "pandas"])
def test_timestamps_that_would_merge_are_refused(panel, role, form, tmp_path):
    close = panel.assign(g=pd.to_datetime(1_700_000_000_000_000_000 + GROUP))
    with pytest.raises(sw.InputError, match="less than a microsecond apart"):
        sw.fit(stored(close, form, tmp_path), **{role: "g"})
    with pytest.raises(sw.InputError, match="less than a microsecond apart"):
        sw.fit(close.assign(g=close.g.dt.tz_localize("UTC")), **{role: "g"})
    apart = panel.assign(g=pd.to_datetime(1_700_000_000_000_000_000 + 1001 * GROUP))
    expected = sw.fit(panel, **{role: "g"}).std_err
    for table in (apart, close.astype({"g": "int64"})):
        assert_allclose(sw.fit(stored(table, form, tmp_path), **{role: "g"}).std_err, expected)


def test_a_code_for_missing_matches_in_a_float32_grouping(panel, tmp_path):
    groups = np.where(GROUP == 0, -99.9, GROUP).astype("float32")
    panel.assign(g=groups).to_parquet(tmp_path / "panel.parquet")
    model = sw.fit(sw.read(tmp_path / "panel.parquet", na="-99.9"), absorb="g")
    assert model.rows == np.count_nonzero(GROUP)
