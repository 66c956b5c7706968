"""A Parquet folder gives the rows and columns that pyarrow reads from it."""

import polars as pl
import pyarrow.parquet
import pytest
from numpy.testing import assert_allclose

import slopewise as sw


def save(path, shift=0):
    path.parent.mkdir(parents=True, exist_ok=True)
    pl.DataFrame({"x": [1, 2, 4], "y": [2 + shift, 4 + shift, 8 + shift]}).write_parquet(path)


@pytest.fixture
def root(tmp_path):
    root = tmp_path / "run=7" / "_out" / "sales"
    save(root / "shop=a" / "0.parquet")
    save(root / "shop=b" / "0.parquet", shift=5)
    return root


@pytest.mark.parametrize("pattern", ["", "**/*.parquet", "**/*"])
def test_stray_files_and_outer_keys_are_no_data(root, pattern):
    for stray in ["_temporary/0/shop=a/1.parquet", "shop=a/_old.parquet", ".staging/1.parquet"]:
        save(root / stray, shift=99)
    save(root / "shop=b" / "000001_0", shift=5)
    (root / "_SUCCESS").touch()
    model = sw.fit(root / pattern)
    assert model.features == ["shop=b", "x"]
    assert_allclose(model.coef, [5, 2])
    if pattern != "**/*.parquet":
        assert model.rows == pyarrow.parquet.read_table(root).num_rows == 9


def test_a_model_finds_its_key_above_the_folder_that_is_named(root):
    assert_allclose(sw.fit(root).predict(root / "shop=b"), [7, 9, 13])
    assert sw.fit(root / "shop=b").features == ["x"]
    assert sw.fit([root / "shop=a", root / "shop=b"]).features == ["shop=b", "x"]


@pytest.mark.parametrize("pattern", ["", "shop=a", "*/*.parquet"])
@pytest.mark.parametrize(
    ("log", "kind"), [("_delta_log/0.json", "Delta Lake"), ("metadata/v1.metadata.json", "Iceberg")]
)
def test_a_table_with_versions_is_refused_by_name(root, pattern, log, kind):
    (root / log).parent.mkdir()
    (root / log).write_text("{}")
    with pytest.raises(sw.InputError, match=kind):
        sw.fit(root / pattern)


def test_a_folder_named_na_is_a_level_among_words(tmp_path):
    for value, shift in [("EU", 0), ("NA", 5), ("__HIVE_DEFAULT_PARTITION__", 9)]:
        save(tmp_path / f"g={value}" / "0.parquet", shift)
    model = sw.fit(tmp_path)
    assert dict(zip(model.features, model.coef.round(6), strict=True)) == {
        "g=NA": 5,
        "g=(missing)": 9,
        "x": 2,
    }
    assert_allclose(model.predict(tmp_path / "g=NA"), [7, 9, 13])
    assert_allclose(sw.fit(tmp_path, formula="y ~ x | g").coef, [2])
    assert "g=NA" not in sw.fit(sw.read(tmp_path, na="NA")).features


def test_a_folder_named_na_is_missing_among_numbers(tmp_path):
    for value, shift in [("1", 1), ("3", 3), ("NA", 9)]:
        save(tmp_path / f"g={value}" / "0.parquet", shift)
    model = sw.fit(tmp_path, missing="drop")
    assert (model.features, model.rows) == (["g", "x"], 6)
