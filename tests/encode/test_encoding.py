import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from problems import PENGUINS, SHARED, needs_shared

import slopewise as sw


@pytest.fixture
def penguins():
    return (
        pd.read_csv(PENGUINS)
        .dropna()
        .rename(columns={"body_mass_g": "y", "bill_depth_mm": "d", "bill_length_mm": "b"})
    )


def test_nullable_columns():
    table = pd.DataFrame(
        {
            "a": pd.array([1, 2, 3, 4], "Int64"),
            "f": [True, False, False, True],
            "y": pd.array([8, 5, 7, 14], "Float64"),
        }
    )
    assert_allclose(sw.fit(table).parameters, [[1, 2, 5]])


def test_levels_at_prediction():
    model = sw.fit({"colour": ["red", "green", "blue", "blue"], "y": [1, 2, 3, 3]})
    assert_allclose(model.predict({"colour": ["green"]}), [2])
    assert_allclose(model.predict({" Colour": [" GREEN", "red"], "extra": [1, 2]}), [2, 1])
    with pytest.warns(sw.DataWarning, match=r'"colour".*2 rows.*training average'):
        assert_allclose(model.predict({"colour": ["pink", None]}), [2.25, 2.25])
    with pytest.raises(sw.InputError, match=r'lacks column "colour".*"color"'):
        model.predict({"color": ["red"]})


def test_labels_that_differ_by_case_are_one_level_with_a_note():
    model = sw.fit({"k": ["Yes", "yes ", "Yes", "No"], "y": [1, 2, 3, 7]})
    assert model.features == ["k=Yes"]
    assert "only by case" in model.notes[0]


@pytest.mark.parametrize(
    ("options", "formula"),
    [
        (
            {"features": ["d", "sex"], "terms": ["d:sex", "d^2", "log(b)"]},
            "d * sex + I(d**2) + np.log(b)",
        ),
        (
            {"features": ["species", "sex", "d"], "terms": ["species:sex", "d:b"]},
            "species * sex + d + d:b",
        ),
        ({"features": [], "terms": ["species:log(d)"]}, "species:np.log(d)"),
        ({"features": ["species", "sex"], "intercept": False}, "0 + species + sex"),
        (
            {"features": ["year", "island"], "categorical": "year", "reference": {"year": 2008}},
            "C(year, Treatment(2008)) + island",
        ),
    ],
)
def test_terms_agree_with_formulas(penguins, options, formula, tmp_path):
    sw.fit(penguins, target="y", **options).save(tmp_path / "model.json")
    model, peer = sw.load(tmp_path / "model.json"), smf.ols(f"y ~ {formula}", penguins).fit()
    assert_allclose(model.predict(penguins.drop(columns="y")), peer.fittedvalues)
    assert_allclose(
        sorted([model.intercept] * model.has_intercept + list(model.coef)),
        sorted(peer.params),
        rtol=1e-6,
    )


def test_a_logarithmic_target_predicts_in_its_own_units(penguins):
    model, peer = (
        sw.fit(penguins, target="log(y)", features="d"),
        smf.ols("np.log(y) ~ d", penguins).fit(),
    )
    assert_allclose(model.predict(penguins), np.exp(peer.fittedvalues))
    assert model.metrics["mae"] == pytest.approx(
        np.abs(penguins.y - np.exp(peer.fittedvalues)).mean()
    )
    assert_allclose(
        np.transpose(model.predict_interval(penguins)),
        np.exp(peer.get_prediction().conf_int(obs=True)),
    )


@needs_shared
def test_what_a_point_of_bmi_costs():
    model = sw.fit(SHARED / "wild/insurance.csv", terms="bmi:smoker")
    coef = dict(zip(model.features, model.coef, strict=True))
    assert (round(coef["bmi"]), round(coef["bmi"] + coef["bmi:smoker=yes"])) == (24, 1467)


@pytest.mark.parametrize("term", ["__import__('os')", "d^0", "log(species)", "sex^2", "d:nothing"])
def test_terms_are_a_closed_set(penguins, term):
    with pytest.raises(sw.InputError, match=r"term|power"):
        sw.fit(penguins, target="y", terms=term)


@pytest.mark.parametrize(
    ("holes", "missing", "rows", "features"),
    [
        (5, "auto", 94, ["x", "k=b", "k=(missing)"]),
        (6, "auto", 100, ["x", "k=b", "k=(missing)", "x (missing)"]),
        (1, "fill", 100, ["x", "k=b", "k=(missing)", "x (missing)"]),
        (6, "drop", 93, ["x", "k=b"]),
    ],
)
def test_missing_values(holes, missing, rows, features):
    rng = np.random.default_rng(0)
    table = pd.DataFrame(
        {"x": rng.normal(size=101), "k": [*"ab" * 50, None], "y": rng.normal(size=101)}
    )
    table.loc[1:holes, "x"] = table.loc[0, "y"] = np.nan
    with pytest.warns(sw.DataWarning):
        model = sw.fit(table, missing=missing)
    assert (model.rows, model.features) == (rows + (holes == 5), features)
    assert np.isfinite(model.predict(table)).sum() == 101
    if "x (missing)" in features:
        table["hole"], used = table.x.isna(), table[1:]
        peer = smf.ols("y ~ x + k + hole", table.fillna({"x": used.x.mean(), "k": "z"})[1:]).fit()
        assert_allclose(model.predict(used), peer.fittedvalues)
    with pytest.raises(sw.InputError, match="row 0"):
        sw.fit(table, target="y", missing="error")


def test_identifiers_are_left_out_unless_asked_for():
    table = {
        "ID": range(30),
        "name": [f"n{k}" for k in range(30)],
        "count": np.arange(30) ** 2,
        "y": np.sin(range(30)),
    }
    with pytest.warns(sw.DataWarning, match="identifier"):
        assert sw.fit(table).features == ["count"]
    assert sw.fit(table, features=["ID"]).features == ["ID"]


def test_spelling_cannot_change_a_penalised_fit(penguins):
    renamed = penguins.replace({"Adelie": "zzz", "Biscoe": "zzz"})
    first, second = (
        sw.fit(t, target="y", penalty=sw.Lasso(20)).predict(t) for t in (penguins, renamed)
    )
    assert_allclose(first, second)


def test_one_row_is_read_as_the_training_file_was(write):
    model = sw.fit(
        write(
            "when;x;zip;y\n13/01/2024;1.000;A1;1,5\n14/02/2024;2.000,5;007;2\n20/01/2024;7;007;9\n15/03/2024;3;A1;4\n"
        )
    )
    expected = model.predict({"when": [np.datetime64("2024-02-01")], "x": [1234], "zip": ["007"]})
    assert_allclose(model.predict(write("zip;x;when\n7;1.234;01/02/2024\n", "new.csv")), expected)


def test_a_headerless_file_matches_by_position_with_or_without_its_target(write):
    model = sw.fit(write("5,1,1\n8,2,1\n9,1,3\n"), target="c1")
    for new in (write("0,2,2\n", "a.csv"), write("2,2\n", "b.csv"), [[2, 2]]):
        assert_allclose(model.predict(new), [10])


def test_limits_are_refused(monkeypatch):
    monkeypatch.setattr("slopewise.terms.survey.FIRST_LEVELS", 5)
    monkeypatch.setattr("slopewise.terms.learn.MAX_LEVELS", 10)
    assert len(sw.fit({"k": [f"k{k % 9}" for k in range(100)], "y": range(100)}).features) == 8
    with pytest.raises(sw.InputError, match="levels, which is the limit"):
        sw.fit({"k": [f"k{k % 20}" for k in range(100)], "y": range(100)})
    with pytest.raises(sw.InputError, match="50,000"):
        sw.fit({f"c{k}": [1] for k in range(50_001)})
