"""Pictures of a descent."""

import numpy as np
import pytest
from matplotlib import pyplot
from matplotlib.contour import ContourSet
from numpy.testing import assert_allclose
from PIL import Image
from problems import draw
from scipy.interpolate import interpn

import slopewise as sw

SCORES = (
    [(73, 80, 75), (93, 88, 93), (89, 91, 90), (96, 98, 100), (73, 66, 70)],
    [152, 185, 180, 196, 142],
)
SEPARABLE = [[1, 2], [2, 3], [3, 1], [4, 3], [5, 3], [6, 2]], [0, 0, 0, 1, 1, 1]
LINE = [1, 2, 3], [2, 2.5, 3.5]


@pytest.fixture(autouse=True)
def close_figures():
    yield
    pyplot.close("all")


def run(data, lr=None, epochs=30, **options):
    try:
        return sw.fit(*data, solver=sw.Descent(lr=lr, epochs=epochs), **options)
    except sw.DivergenceError as error:
        return error.model


@pytest.fixture
def cost_at(monkeypatch):
    """Reads the cost at a point off the heights that the contours were drawn from."""
    meshes, mesh = [], sw.plot.costs.Landscape.mesh
    monkeypatch.setattr(
        sw.plot.costs.Landscape,
        "mesh",
        lambda *given, **named: meshes.append(mesh(*given, **named)) or meshes[-1],
    )

    def cost_at(point):
        last = meshes[-1]
        across, up = last.inverse_whitening @ (point - last.landscape.origin)
        angles = np.linspace(0, 2 * np.pi, len(last.heights))
        polar = np.arctan2(up, across) % (2 * np.pi), np.hypot(across, up)
        return last.cost(interpn((angles, last.radii), last.heights, polar).item())

    return cost_at


@pytest.mark.parametrize(
    ("data", "options", "over"),
    [
        (LINE, {"lr": 0.01}, None),
        (SCORES, {"lr": 1e-5, "epochs": 1000}, None),
        (SCORES, {"lr": 1e-5, "epochs": 1000}, ["x3", "intercept"]),
        (SEPARABLE, {"lr": 0.01, "epochs": 3000}, None),
        (draw("logistic", 4000), {"class_weight": "balanced", "test": 0.3, "epochs": 3}, None),
        (draw("softmax", 300, 2), {"loss": "softmax", "epochs": 3}, None),
        (draw("poisson", 300, 3), {"loss": "poisson", "epochs": 3}, ["x1", "x2"]),
        (draw("squared", 300, 3), {"loss": "absolute", "epochs": 2}, None),
    ],
)
def test_the_start_the_end_and_the_optimum_lie_on_their_true_contours(data, options, over, cost_at):
    model = run(data, **options)
    ax = sw.plot.cost(model, *data, over=over)
    path, start, end, *star = (line.get_xydata() for line in ax.lines)
    truth = [model.history.cost[0], model.cost, model.optimum.cost][: 2 + len(star)]
    assert len(star) == (data is not SEPARABLE)
    assert_allclose([cost_at(one[0]) for one in (start, end, *star)], truth, 5e-3)
    # A projection is an affine map of the weights.
    weights = model.history.parameters.reshape(len(model.history.steps), -1)[:300]
    affine = np.column_stack([weights, np.ones(len(weights))])
    fitted = affine @ np.linalg.lstsq(affine, path[:300])[0]
    assert_allclose(fitted, path[:300], atol=1e-7 * np.abs(path).max())
    (contours,) = (one for one in ax.collections if isinstance(one, ContourSet) and not one.filled)
    for point, cost in zip((start, end), truth, strict=False):
        near = min(contours.get_paths(), key=lambda one: abs(cost_at(one.vertices[0]) - cost))
        assert cost_at(near.vertices[0]) == pytest.approx(cost_at(point[0]), rel=5e-3)
    if model.loss == "squared":  # an ellipse is one piece
        assert all(np.sum(one.codes == one.MOVETO) == 1 for one in contours.get_paths())


def test_runs_share_a_map_and_each_has_a_colour(cost_at):
    runs = {f"lr {lr}": run(SCORES, lr) for lr in (1e-6, 1e-5, 5e-5)}
    assert runs["lr 5e-05"].status == "diverged"
    for ax in (sw.plot.history(runs), sw.plot.cost(runs, *SCORES)):
        legend = ax.get_legend()
        assert len({one.get_color() for one in legend.legend_handles[:3]}) == 3
        assert all(
            text.get_text().startswith(label)
            for text, label in zip(legend.texts, runs, strict=False)
        )
    assert cost_at(ax.lines[2].get_xydata()[0]) == pytest.approx(runs["lr 1e-06"].cost, rel=5e-3)
    with pytest.raises(sw.InputError, match="same columns"):
        sw.plot.cost({"a": run(LINE), "b": run(SCORES)}, *LINE)


def test_a_standardised_bowl_is_drawn_round():
    X, y = draw("squared", 50, 1)
    x = (X - X.mean()) / X.std()
    ax = sw.plot.cost(run((x, 40 + y), 0.1), x, 40 + y)
    ax.figure.canvas.draw()
    (contours,) = (one for one in ax.collections if isinstance(one, ContourSet) and not one.filled)
    width, height = np.ptp(ax.transData.transform(contours.get_paths()[3].vertices), axis=0)
    assert width == pytest.approx(height, rel=0.01)


def test_regions_say_when_there_is_no_boundary():
    xor = [[0, 0], [0, 1], [1, 0], [1, 1]], [0, 1, 1, 0]
    assert sw.plot.regions(sw.fit(*xor), *xor).texts[0].get_visible()
    assert not sw.plot.regions(sw.fit(*xor, terms="x1:x2"), *xor).texts[0].get_visible()


def test_a_curve_and_a_surface_show_true_costs_too():
    model = run(SCORES, 1e-5)
    curve, path, *_ = sw.plot.cost(model, *SCORES, over="x1").lines
    assert_allclose(
        np.interp(path.get_xdata()[[0, -1]], *curve.get_data()), model.history.cost[[0, -1]]
    )
    model = run(LINE, 0.05)
    ax = sw.plot.cost(model, *LINE, surface=True)
    assert_allclose(
        ax.lines[0].get_data_3d(),
        [model.history.coef[:, 0], model.history.intercept, model.history.cost],
    )


@pytest.mark.parametrize(
    ("data", "lr"), [(LINE, 0.5), (LINE, 1e200), (SCORES, 1.0), (draw("poisson", 50, 1), 30)]
)
def test_every_picture_draws_a_run_that_diverged(data, lr, tmp_path):
    model = run(data, lr, 1000, loss="poisson" if len(data[1]) == 50 else "squared")
    assert model.status == "diverged"
    assert model.history.cost[-1] == model.cost < np.inf
    model.save(tmp_path / "model.json")
    sw.report(sw.load(tmp_path / "model.json"), data[0], tmp_path / "report.html", y=data[1])
    assert "Diverged" in (tmp_path / "report.html").read_text("utf-8")
    if data is not SCORES:
        assert sw.plot.animate(model, *data, None, frames=4).gif.startswith(b"GIF")


@pytest.mark.parametrize("epochs", [2, 3000])
def test_every_update_of_a_small_run_is_kept(epochs):
    X, y = draw("squared", 12, 1)
    descent = sw.Descent(lr=1e-4, epochs=epochs, batch_size=1, shuffle=False)
    model = sw.fit(X, y, solver=descent)
    updates = model.history.updates
    assert_allclose(updates[1, 0], 2e-4 * y[0] * np.array([1, X[0, 0]]))
    assert_allclose(updates[::12], model.history.parameters)
    assert_allclose(sw.plot.cost(model, X, y).lines[0].get_xydata(), updates[:, 0, ::-1])


def test_the_held_out_cost_and_its_best_epoch():
    X, y = draw("logistic", 80, 25)
    model = run((X[:50], y[:50]), None, 200, test=(X[50:], y[50:]))
    held, past = model.history.test_cost, model.history
    assert held[9] == pytest.approx(sw.Cost(X[50:], y[50:])(past.coef[9], past.intercept[9]))
    assert 0 < held.argmin() < 200
    assert sw.plot.history(model).lines[2].get_xydata()[0, 0] == held.argmin()


def test_a_boundary_moves(tmp_path):
    film = sw.plot.animate(run(SEPARABLE, 0.1, 500), *SEPARABLE, tmp_path / "a.gif", frames=5)
    picture, frames = Image.open(tmp_path / "a.gif"), set()
    for frame in range(picture.n_frames):
        picture.seek(frame)
        frames.add(picture.convert("RGB").crop((80, 60, 400, 300)).tobytes())
    assert len(frames) == 5
    assert "image/gif" in film._repr_html_()


def test_weights_as_images():
    X, y = draw("softmax", 300, 6)
    model = sw.fit(X, y, loss="softmax")
    images = sw.plot.coefficients(model, shape=(2, 3)).images
    assert_allclose([one.get_array() for one in images], model.coef.reshape(3, 2, 3))
    assert len({sw.plot.style.colour(k) for k in range(30)}) == 30
