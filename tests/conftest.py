from pkgutil import resolve_name

import matplotlib
import pytest

from slopewise.cli import main

matplotlib.use("agg")


@pytest.fixture
def small_blocks(monkeypatch):
    """Cuts even a small table into many blocks, which are prepared anew on each pass."""
    monkeypatch.setattr("slopewise.data.tuning.BLOCK_BYTES", 2000)
    monkeypatch.setattr("slopewise.data.tuning.MIN_BLOCK_ROWS", 7)
    monkeypatch.setattr("slopewise.data.tuning.SMALL_BYTES", 0)


@pytest.fixture
def streamed(monkeypatch):
    """Makes any file count as too large for memory."""
    monkeypatch.setattr("slopewise.readers.files.MEMORY_BYTES", 0)
    monkeypatch.setattr("slopewise.readers.formats.text.CHUNK_BYTES", 6000)


@pytest.fixture
def write(tmp_path):
    def write(content, name="table.csv"):
        path = tmp_path / name
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return write


@pytest.fixture
def run(monkeypatch, capfd):
    """Runs the command line in this process, checks its exit status, and returns its output."""

    def run(*arguments, status=0):
        with monkeypatch.context() as patch:
            patch.setattr("sys.argv", ["slopewise", *map(str, arguments)])
            patch.setattr("slopewise.errors.command_line", False)  # undone on the way out
            patch.setattr("signal.signal", lambda *_: None)
            with pytest.raises(SystemExit) as ended:
                main()
        printed = capfd.readouterr()
        assert ended.value.code == status, printed.err
        return printed

    return run


ROUTES = {
    "least squares": "solve.exact.least_squares",
    "factored": "solve.methods.newton.Cholesky.at",
    "matrix-free": "solve.hessian.MatrixFree.solve",
    "eliminated": "solve.hessian.schur.sum_levels",
    "sampled": "solve.methods.sampling.sampling_aim",
    "proximal": "solve.exact.proximal_newton",
    "sampled proximal": "solve.methods.l1.proximal.sampling_aim",
    "working set": "solve.design.Design.columns",
    "continued": "solve.methods.l1.proximal._continued",
    "row space": "solve.methods.row_space.solve_in_row_space",
    "simplex": "solve.methods.quantile.pinball.best_vertex",
    "interior point": "solve.methods.quantile.pinball.interior_point",
    "band": "solve.methods.quantile.pinball.PinballSolver.on_band",
    "separation ridge": "solve.methods.separation.ridge._with_ridge",
    "float32": "data.block.Block.float32",
}


@pytest.fixture
def routes(monkeypatch):
    """The names of the routes that the solvers have taken so far."""
    taken = set()

    def spy(name, function):
        return lambda *given, **named: taken.add(name) or function(*given, **named)

    for name, path in ROUTES.items():
        monkeypatch.setattr(f"slopewise.{path}", spy(name, resolve_name(f"slopewise.{path}")))
    return taken
