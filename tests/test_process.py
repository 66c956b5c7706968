"""slopewise among other threads, processes, shells and systems."""

import os
import pickle
import shutil
import subprocess
import sys
import threading

import numpy as np
import pytest
from problems import DIABETES, ROOT
from threadpoolctl import threadpool_info

import slopewise as sw
from slopewise.data.threads import serial_blas
from slopewise.errors import NotFinite

unix = pytest.mark.skipif(os.name != "posix", reason="it needs a Unix shell")


def shell(command, **settings):
    command = command.replace("slopewise", f"{sys.executable} -m slopewise", 1)
    return subprocess.run(command, shell=True, capture_output=True, text=True, **settings)


def python(code, **settings):
    done = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, timeout=120, **settings
    )
    assert not done.returncode, done.stderr
    return done.stdout


@unix
def test_standard_output_by_name_is_appended_to(tmp_path):
    sw.fit(DIABETES).save(tmp_path / "model.json")
    (tmp_path / "log").write_text("earlier\n")
    shell(f"slopewise predict model.json {DIABETES} -o /dev/stdout >> log", cwd=tmp_path)
    lines = (tmp_path / "log").read_text().splitlines()
    assert (lines[0], len(lines)) == ("earlier", 444)


@unix
@pytest.mark.parametrize("command", ["slopewise fit - <&-", f"slopewise fit {DIABETES} >&-"])
def test_a_closed_stream_is_a_message(command):
    done = shell(command)
    assert (done.returncode, done.stderr[:7]) == (2, "Error: ")


def test_rules_print_under_a_windows_code_page():
    printed = shell(
        f"slopewise fit {DIABETES}",
        env=os.environ | {"PYTHONIOENCODING": "cp1252"},
        encoding="cp1252",
    )
    assert "-----" in printed.stdout
    assert "\\u" not in printed.stdout


@unix
def test_a_forked_process_says_to_spawn():
    printed = python(f"""
import multiprocessing, slopewise as sw
sw.fit({str(DIABETES)!r})
with multiprocessing.get_context("fork").Pool(1) as pool:
    print(pool.apply(sw.fit, ([1, 2, 3], [2, 4, 6])).coef)
    try: pool.apply(sw.fit, [{str(DIABETES)!r}])
    except sw.InputError as error: print(error)
""")
    assert printed.startswith("[2.]")
    assert "Spawn" in printed


def test_blas_is_restored_by_another_thread_than_the_one_that_held_it():
    before = [library["num_threads"] for library in threadpool_info()]
    entered, released = threading.Event(), threading.Event()

    def second():
        with serial_blas:
            entered.set()
            released.wait()

    with serial_blas:
        (thread := threading.Thread(target=second)).start()
        entered.wait()
    released.set()
    thread.join()
    assert [library["num_threads"] for library in threadpool_info()] == before


#: These tests are of the cache, and compiling is quicker without optimisation.
UNOPTIMISED = {"NUMBA_OPT": "0"}
DESCEND = """
import slopewise as sw
print(sw.fit([1, 2, 3], [2, 4, 7], solver=sw.Descent(lr=1e-6, epochs=40_000)).coef[0])
"""


def test_the_compiled_loop_follows_a_changed_loss(tmp_path):
    # Python's bytecode is copied, to save time. Numba's cache is under test, and starts empty.
    shutil.copytree(ROOT / "src", tmp_path / "src", ignore=shutil.ignore_patterns("*.nb[ci]"))
    settings = {"env": os.environ | UNOPTIMISED | {"PYTHONPATH": str(tmp_path / "src")}}
    first, source = (
        float(python(DESCEND, **settings)),
        tmp_path / "src/slopewise/losses/residual.py",
    )
    source.write_text(
        source.read_text("utf-8").replace("error, error + error", "error, 4 * error"), "utf-8"
    )
    assert float(python(DESCEND, **settings)) > 1.5 * first


def test_the_compiled_loop_needs_no_folder():
    nowhere = "from numba.core.caching import CacheImpl; CacheImpl._locator_classes = []"
    assert 0 < float(python(nowhere + DESCEND, env=os.environ | UNOPTIMISED)) < 2


def test_errors_that_were_raw(tmp_path):
    assert str(pickle.loads(pickle.dumps(NotFinite()))) == str(NotFinite())
    with pytest.raises(sw.InputError, match="folds must be a whole number"):
        sw.fit(DIABETES, penalty=sw.Ridge("cv"), folds=np.arange(442) % 5)
    sw.fit(DIABETES).save(path := tmp_path / "model.json")
    path.write_text(path.read_text().replace('"encoding":null', '"encoding":"none such"'))
    with pytest.raises(sw.InputError, match="no encoding"):
        sw.load(path)


CURVE = """
import sys
import numpy as np
from threadpoolctl import threadpool_info
import slopewise as sw
from slopewise.solve import smoothing, tuning

def threads():
    return {one["num_threads"] for one in threadpool_info() if one["user_api"] == "blas"}

x = np.random.default_rng(0).normal(size=(5000, 8))
sw.fit(x, x[:, 0] ** 2, se=None)
assert "scipy.linalg" not in sys.modules
tuning.MAX_BORDERED_SIZE = tuning.MIN_LAPACK_SIZE = 0
before, during, dispersion = threads(), set(), smoothing._dispersion
smoothing._dispersion = lambda *given: during.update(threads()) or dispersion(*given)
sw.fit(x, x[:, 0] ** 2 + x[:, 1] ** 3, terms="curve(x1)")
print(during, threads() == before)
"""


def test_scipys_blas_is_held_though_it_loads_during_the_fit():
    assert python(CURVE).strip() == "{1} True"
