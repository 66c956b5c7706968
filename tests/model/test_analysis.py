"""Tables, contrasts, effects, diagnostics and comparisons, against statsmodels."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from problems import PENGUINS, draw

import slopewise as sw


@pytest.fixture(scope="module")
def birds():
    table = pd.read_csv(PENGUINS).dropna().reset_index(drop=True)
    names = {"bill_depth_mm": "depth", "body_mass_g": "mass", "bill_length_mm": "length"}
    return table.rename(columns=names).assign(male=lambda t: 1 * (t.sex == "male"))


def test_the_table_and_the_covariance(birds):
    formula = "male ~ species + depth"
    model, peer = sw.fit(birds, formula=formula), smf.logit(formula, birds).fit(disp=0)
    expected = [peer.params, peer.bse, peer.tvalues, peer.pvalues, *peer.conf_int(0.1).T.to_numpy()]
    assert_allclose(model.table(level=0.9).drop("term", "df").to_numpy().T, expected, 1e-6)
    assert_allclose(model.covariance, peer.cov_params(), 1e-6)
    found = model.contrast({"species=Gentoo": 1, "species=Adelie": -1})
    assert found.p_value == pytest.approx(peer.pvalues.iloc[2])
    joint = model.contrast([{"species=Gentoo": 1}, {"species=Chinstrap": 1}])
    assert joint.statistic == pytest.approx(peer.wald_test(np.eye(4)[1:3], scalar=True).statistic)
    with pytest.raises(sw.InputError, match='Did you mean "depth"'):
        model.contrast({"dept": 1})
    assert sw.fit(birds, formula=formula, penalty=sw.Ridge(1)).table()["p_value"].is_null().all()


def test_only_what_the_data_identifies_is_tested(birds):
    table = pd.get_dummies(birds[["species", "mass"]], dtype=float, prefix="", prefix_sep="")
    model = sw.fit(table, target="mass")
    assert np.isnan(model.inference.std_err).all()
    assert np.isnan(model.contrast({"Adelie": 1}).p_value)
    plain = sw.fit(birds, formula="mass ~ species")
    assert model.contrast({"Chinstrap": 1, "Adelie": -1}).p_value == pytest.approx(
        plain.p_values[0]
    )


@pytest.mark.parametrize(
    ("loss", "kind"), [("logistic", sm.Logit), ("poisson", sm.Poisson), ("softmax", sm.MNLogit)]
)
def test_effects_of_an_array(loss, kind):
    X, y = draw(loss, 400)
    peer = kind(y, sm.add_constant(X)).fit(disp=0, tol=1e-12).get_margeff()
    effects = sw.fit(X, y, loss=loss, se="classical").effects(X)
    assert_allclose(effects["estimate"], peer.margeff.T.ravel(), 1e-6)
    assert_allclose(effects["std_error"], peer.margeff_se.T.ravel(), 1e-4)


def test_effects_go_through_products_logarithms_and_levels(birds):
    model = sw.fit(birds, formula="mass ~ species * log(depth) + male * length", loss="gamma")
    effects = dict(model.effects(birds).select("term", "estimate").rows())

    def change(low, high):
        return np.mean(model.predict(birds.assign(**high)) - model.predict(birds.assign(**low)))

    assert effects["species=Gentoo"] == pytest.approx(
        change({"species": "Adelie"}, {"species": "Gentoo"})
    )
    assert effects["male"] == pytest.approx(change({"male": 0}, {"male": 1}))
    assert effects["depth"] == pytest.approx(
        change({"depth": birds.depth - 1e-4}, {"depth": birds.depth + 1e-4}) / 2e-4
    )
    plain = sw.fit(birds, formula="mass ~ species + depth", cluster="year")
    assert_allclose(plain.effects(birds).drop("term"), plain.table().drop("term")[1:], 1e-6)


@pytest.mark.parametrize("se", ["classical", "HC3"])
@pytest.mark.parametrize("loss", ["squared", "logistic", "poisson"])
def test_diagnostics(loss, se):
    X, y = draw(loss)
    family = {"logistic": sm.families.Binomial(), "poisson": sm.families.Poisson()}.get(loss)
    peer = sm.GLM(y, sm.add_constant(X), family).fit(tol=1e-13)
    influence = peer.get_influence(observed=False)
    expected = [peer.mu, y - peer.mu, influence.hat_matrix_diag, influence.cooks_distance[0]]
    assert_allclose(sw.fit(X, y, loss=loss, se=se).diagnose(X, y).to_numpy().T, expected, 1e-5)


def test_diagnostics_keep_a_row_for_each_row():
    table = pd.read_csv(PENGUINS)
    found = sw.fit(table, formula="body_mass_g ~ bill_depth_mm", loss="absolute").diagnose(table)
    assert found["leverage"].is_null().to_list() == table.body_mass_g.isna().tolist()
    assert found["leverage"].sum() == pytest.approx(2)


def test_nested_models(birds):
    formulas = {"small": "male ~ depth", "large": "male ~ depth + species", "other": "male ~ mass"}
    peers = [smf.logit(formula, birds).fit(disp=0) for formula in formulas.values()]
    (test,) = sw.compare({name: sw.fit(birds, formula=one) for name, one in formulas.items()}).tests
    assert test[:5] == ("small", "large", "LR", pytest.approx(2 * (peers[1].llf - peers[0].llf)), 2)
    robust = {name: sw.fit(birds, formula=formulas[name], se="HC3") for name in ("large", "small")}
    joint = robust["large"].inference.statistics[0].joint["species"]
    assert sw.compare(robust).tests[0].statistic == pytest.approx(joint.statistic)


def test_models_on_different_rows(birds):
    for first, second in (birds, birds[1:]), (birds[:-1], birds[1:]):
        models = {
            "a": sw.fit(first, formula="mass ~ depth"),
            "b": sw.fit(second, formula="mass ~ length"),
        }
        with pytest.raises(sw.InputError, match=r"different rows.*tests=False"):
            sw.compare(models)
        assert "length" in str(sw.compare(models, tests=False))


def test_names_stay_text_in_every_table(tmp_path, run):
    X, y = draw("squared", width=3)
    names = [r"\input{x} 5% & $a_b$", "a|b <i>*c*</i> [l](u)", "=cmd()"]
    path = tmp_path / "m.json"
    sw.fit(dict(zip(names, X.T, strict=True)), y).save(path)
    expected = {
        "tex": r"\textbackslash{}input\{x\} 5\% \& \$a\_b\$",
        "md": r"a\|b \<i\>\*c\*\</i\> \[l\](u)",
        "csv": "'=cmd()",
    }
    for command in ("show", "compare"):
        for ending, text in expected.items():
            run(command, path, "--table", out := tmp_path / f"table.{ending}")
            assert text in out.read_text("utf-8")
    assert "&lt;i&gt;" in sw.compare({"<i>": sw.load(path)})._repr_html_()
    assert ".tex" in run("show", path, "--table", tmp_path / "t.doc", status=2).err


def test_the_pictures(birds):
    model = sw.fit(birds, formula="log(mass) ~ species + depth + depth^2")
    ax = sw.plot.effect(model, birds, "depth")
    x, curve = ax.lines[0].get_data()
    assert curve[7] == pytest.approx(np.exp(np.log(model.predict(birds.assign(depth=x[7]))).mean()))
    assert [one.get_text() for one in sw.plot.effect(model, birds, "species").get_yticklabels()][
        -1
    ] == "Gentoo"
    dots = sw.plot.diagnostics(model, birds)[2].collections[0].get_offsets()
    assert dots[:, 0].max() == pytest.approx(model.diagnose(birds)["leverage"].max())


def test_effects_with_missing_values_and_an_offset_of_the_same_column():
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.uniform(1, 2, (300, 2)), columns=["a", "b"]).assign(
        y=rng.poisson(3, 300)
    )
    table.loc[::5, "b"] = np.nan
    model = sw.fit(table, formula="y ~ a * b + offset(log(a))", loss="poisson")
    slope = (model.predict(table.assign(a=table.a + 1e-7)) - model.predict(table)).mean() / 1e-7
    assert model.effects(table)["estimate"][0] == pytest.approx(slope, abs=1e-5)


def test_a_baseline_that_rests_on_one_cluster_has_no_error(birds):
    model = sw.fit(
        birds.assign(g=np.arange(333) % 30, depth=birds.depth - 17),
        formula="mass ~ depth + factor(g)",
        cluster="g",
    )
    assert model.table().drop_nulls()["term"].to_list() == ["depth"]


def test_the_last_cell_of_a_product_is_its_baseline(birds):
    model = sw.fit(birds, formula="mass ~ species:sex")
    peer = smf.ols("mass ~ C(species + sex, Treatment(5))", birds).fit()
    assert_allclose(model.inference.std_err[0, :-1], peer.bse)
