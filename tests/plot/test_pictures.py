import base64
import re
import xml.etree.ElementTree as xml

import numpy as np
import pytest
from matplotlib import pyplot
from numpy.testing import assert_allclose
from PIL import Image
from problems import LOSSES, PENGUINS, draw
from sklearn.metrics import roc_auc_score

import slopewise as sw
from slopewise.data.rows import Rows
from slopewise.plot.points import Points
from slopewise.report import page as report_page
from slopewise.report.pictures import pictures


@pytest.fixture(autouse=True)
def close_figures():
    yield
    pyplot.close("all")


def test_the_fitted_curve_is_the_models_prediction():
    options = {
        "target": "log(body_mass_g)",
        "features": "flipper_length_mm",
        "terms": "flipper_length_mm^2",
    }
    model, ax = sw.fit(PENGUINS, **options), pyplot.subplots()[1]
    assert sw.plot.fit(model, PENGUINS, ax=ax) is ax
    x, y = ax.lines[0].get_data()
    assert_allclose(y, model.predict({"flipper_length_mm": x}))
    assert len(ax.collections[0].get_offsets()) == 342


def test_large_data_is_sampled():
    X, y = draw("squared", 200_000)
    assert len(sw.plot.residuals(sw.fit(X, y), X, y).collections[0].get_offsets()) == 4000


def test_the_cost_curve_and_the_path():
    x = [1, 2, 3]
    model = sw.fit(x, x, intercept=False, solver=sw.Descent(lr=0.15, epochs=4))
    curve, path, *_ = sw.plot.cost(model, x, x, span=(-5, 7)).lines
    assert_allclose(curve.get_ydata(), 14 / 3 * (curve.get_xdata() - 1) ** 2, atol=1e-12)
    assert_allclose(path.get_ydata(), model.history.cost)
    assert_allclose(sw.plot.history(model).lines[0].get_ydata(), model.history.cost)


def test_drawing_the_cost_does_not_change_it():
    x, y = [1, 2, 3, 4], [0, 1, 0, 1]
    model = sw.fit(x, y, intercept=False, solver=sw.Descent(lr=0.1, epochs=9))
    points = Points.of(model, x, y)
    model.scorer.measure(Rows.of(points.block), model.scorer.theta)  # as the report does
    for _ in range(2):
        path = sw.plot.cost(model, points).lines[1]
        assert_allclose(path.get_ydata(), model.history.cost)


def test_the_roc_curve_has_the_right_area():
    X, y = draw("logistic")
    model = sw.fit(X, y)
    x, height = sw.plot.roc(model, X, y).lines[1].get_data()
    assert np.trapezoid(height, x) == pytest.approx(roc_auc_score(y, model.predict_proba(X)[:, 1]))


def test_a_true_model_is_calibrated():
    X, y = draw("softmax", 40_000)
    for line in sw.plot.calibration(sw.fit(X, y, loss="softmax"), X, y).lines[1:]:
        assert_allclose(*(values[:6] for values in line.get_data()), atol=0.05)


def test_an_animation(tmp_path):
    x = [1, 2, 3]
    sw.plot.animate(sw.fit(x, x, solver=sw.Descent(lr=0.01)), x, x, tmp_path / "line.gif", frames=4)
    assert Image.open(tmp_path / "line.gif").n_frames == 4


@pytest.mark.parametrize(
    "picture",
    [sw.plot.regions, sw.plot.roc, sw.plot.animate, lambda model, *_: sw.plot.path(model)],
)
def test_a_picture_that_does_not_suit_the_model_is_refused(picture):
    X, y = draw("squared")
    with pytest.raises(sw.InputError):
        picture(sw.fit(X, y), X, y)


def texts(page):
    drawings = [
        xml.fromstring(base64.b64decode(found)) for found in re.findall(r"base64,([^\"]+)", page)
    ]
    return ["".join(drawing.itertext()) for drawing in drawings]


@pytest.mark.parametrize(
    ("loss", "width", "options"),
    [
        *((loss, 1, {"solver": sw.Descent(epochs=20)}) for loss in LOSSES[::3]),
        ("logistic", 2, {"penalty": sw.Lasso("cv")}),
        ("softmax", 2, {"test": 0.2}),
        ("huber", 3, {}),
    ],
    ids=str,
)
def test_the_report_is_self_contained_and_names_stay_text(loss, width, options, tmp_path):
    X, y = draw(loss, 100, width)
    names = ["$x_1$ <script>", "기온 [red]", "_z"][:width]
    data = dict(zip(names, X.T, strict=True)) | {"<b>y": y}
    model = sw.fit(data, loss=loss, **options)
    sw.report(model, data, tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text()
    assert not re.search(r"<script|<b>|<link|https?:", page)
    assert "$x_1$ &lt;script&gt;" in page
    assert len(texts(page)) >= 3
    assert all(any(name in text for text in texts(page)) for name in names)
    assert ("by threshold" in page) == (loss == "logistic")


@pytest.mark.parametrize("test", [0.3, "cv"])
@pytest.mark.parametrize("more", [{}, {"cluster": "g"}, {"time": "g"}, {"counts": "g"}], ids=str)
def test_a_report_pictures_only_the_held_out_rows(test, more, tmp_path, monkeypatch):
    def only_the_roc_curve(*given, **named):
        chosen = pictures(*given, **named)
        return [picture for picture in chosen if picture.draw.func is sw.plot.roc]

    if more:  # all pictures are given the same rows, and this one shows which they are
        monkeypatch.setattr(report_page, "pictures", only_the_roc_curve)
    X, y = draw("logistic")
    table = {"a": X[:, 0], "b": X[:, 1], "c": X[:, 2], "g": np.arange(200) % 20, "y": y}
    sw.fit(table, test=test, **more).save(tmp_path / "model.json")
    model, path = sw.load(tmp_path / "model.json"), tmp_path / "report.html"
    sw.report(model, table, path)
    page = path.read_text("utf-8")
    assert ("out-of-fold prediction" if test == "cv" else "held-out rows alone") in page
    assert f"1, AUC {model.test_metrics['auc']:.3f}" in "".join(texts(page))
    sw.report(model, {name: values[1:100] for name, values in table.items()}, path)
    assert "rows given" in path.read_text("utf-8")
