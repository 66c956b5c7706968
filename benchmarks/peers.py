"""The peers. Each fit returns (coef, intercept) for the columns as they were given."""

import importlib.util
import os
import shutil
import subprocess
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
from harness import Timed
from sklearn import linear_model
from sklearn.preprocessing import StandardScaler
from synthetic import POWERS

TOLERANCES = (1e-2, 1e-3, 3e-4, 1e-4, 3e-5, 1e-5, 1e-6, 1e-8)
#: For peers that have threads of their own.
ONE_THREAD = os.environ | {"OPENBLAS_NUM_THREADS": "1"}


def fitted(make, X, y, scaled=False, **settings):
    if not scaled:
        model = make(**settings).fit(X, y)
        return model.coef_, model.intercept_
    scaler = StandardScaler()
    coef, intercept = fitted(make, scaler.fit_transform(X), y, **settings)
    return coef / scaler.scale_, intercept - coef / scaler.scale_ @ scaler.mean_


def ladder(make, X, y, key="tol", **settings):
    return [partial(fitted, make, X, y, **settings, **{key: tol}) for tol in TOLERANCES]


def glum(X, y, family, **settings):
    from glum import GeneralizedLinearRegressor

    return ladder(GeneralizedLinearRegressor, X, y, "gradient_tol", family=family, **settings)


def logistic(X, y, solvers=("lbfgs", "newton-cholesky"), C=np.inf, scaled=True):
    make = partial(linear_model.LogisticRegression, C=C, max_iter=10_000)
    found = {
        f"scikit-learn {'scaler and ' * (scaled and solver == 'lbfgs')}{solver}": ladder(
            make, X, y, solver=solver, scaled=scaled and solver == "lbfgs"
        )
        for solver in solvers
    }
    if isinstance(X, np.ndarray) and (intel := intelex(X)):
        make = partial(intel.LogisticRegression, C=min(C, 1e15), max_iter=10_000)
        found["scikit-learn-intelex"] = ladder(make, X, y, scaled=scaled)
    return found


def intelex(X):
    """Its linear models, where it is installed and X is of a size that they are made for."""
    if 1e6 <= X.size <= 1e8 and importlib.util.find_spec("sklearnex"):
        return importlib.import_module("sklearnex.linear_model")
    return None


def quantreg(X, y, method, q=0.5):
    """R's own clock times the fit, after one warm-up, so its start-up and input are not counted."""
    script = f"""
    suppressMessages(library(quantreg))
    data <- matrix(readBin("data", "double", {X.size + 2 * len(y)}), {len(y)}, byrow = TRUE)
    X <- data[, -1]; y <- data[, 1]
    fit <- function() suppressWarnings(rq.fit(X, y, tau = {q}, method = "{method}"))
    calls <- {max(1, 20_000 // len(y))}
    invisible(fit()); seconds <- system.time(for (i in 1:calls) model <- fit())[["elapsed"]]
    writeBin(c(seconds / calls, unname(model$coefficients)), "result")
    """
    with tempfile.TemporaryDirectory() as folder:
        np.column_stack([y, np.ones(len(y)), X]).astype(float).tofile(Path(folder, "data"))
        subprocess.run(["Rscript", "-e", script], cwd=folder, check=True, capture_output=True)
        seconds, intercept, *coef = np.fromfile(Path(folder, "result"))
    return Timed((np.array(coef), intercept), seconds)


def statsmodels(kind, X, y, **settings):
    import statsmodels.api as sm

    result = getattr(sm, kind)(y, sm.add_constant(X)).fit(**settings)
    assert len(result.bse) == X.shape[1] + 1  # which computes the standard errors
    return result.params[1:], result.params[0]


def for_loss(loss, X, y):
    """The candidates for an unpenalised fit without standard errors."""
    if loss == "squared":
        cholesky = partial(fitted, linear_model.Ridge, X, y, alpha=0, solver="cholesky")
        plain = {
            "scikit-learn LinearRegression": [partial(fitted, linear_model.LinearRegression, X, y)]
        }
        found = {"scikit-learn Ridge(cholesky)": [cholesky]} | (plain if X.size < 1e6 else {})
        if intel := intelex(X):
            found["scikit-learn-intelex"] = [partial(fitted, intel.LinearRegression, X, y)]
        return found
    if loss == "logistic":
        return logistic(X, y) | {"glum": glum(X, y, "binomial")}
    if loss == "softmax":
        return logistic(X, y, ["lbfgs", "newton-cholesky"][: 1 + (X.size < 1e6)])
    if loss in POWERS:
        make = partial(linear_model.TweedieRegressor, power=POWERS[loss], alpha=0, max_iter=10_000)
        return {
            "scikit-learn scaler and lbfgs": ladder(make, X, y, scaled=True),
            "glum": glum(X, y, loss),
        }
    if shutil.which("Rscript"):
        method = "pfn" if len(y) > 20_000 else "fn"
        return {f"R quantreg {method}": [partial(quantreg, X, y, method)]}
    return {"statsmodels QuantReg": [partial(statsmodels, "QuantReg", X, y)]}


def in_r(frame, setup, call):
    """The coefficients of an R model, timed by R's own clock after one warm-up."""
    script = f"""
    data <- as.data.frame(matrix(readBin("data", "double", {frame.size}), {len(frame)}))
    names(data) <- readLines("names")
    suppressMessages({{ {setup} }})
    fit <- function() suppressMessages({call})
    invisible(fit()); first <- system.time(model <- fit())[["elapsed"]]
    again <- floor(0.1 / (first + 0.001))
    seconds <- if (again) system.time(for (i in 1:again) fit())[["elapsed"]] / again else first
    writeBin(c(seconds, unname(coef(model))), "result")
    """
    with tempfile.TemporaryDirectory() as folder:
        frame.to_numpy(float).T.tofile(Path(folder, "data"))
        Path(folder, "names").write_text("\n".join(frame) + "\n")
        subprocess.run(
            ["Rscript", "-e", script], cwd=folder, check=True, capture_output=True, env=ONE_THREAD
        )
        seconds, *coef = np.fromfile(Path(folder, "result"))
    return Timed(np.array(coef), seconds)


def fixest(frame, formula, loss, errors, setup=""):
    family = {"logistic": "binomial", "poisson": "poisson"}.get(loss)
    fit = f'feglm({formula}, data, "{family}"' if family else f"feols({formula}, data"
    setup = f"library(fixest); setFixest_nthreads(2); {setup}"
    return {"fixest": [partial(in_r, frame, setup, f"summary({fit}, vcov = {errors}))")]}


def adelie(X, y, family):
    """Five folds and the final path, by its own clock. It needs an older NumPy, and so a Python of
    its own, which ADELIE_PYTHON names."""
    script = f"""if True:
    import time, adelie, numpy as np
    X, y = np.load("X.npy"), np.load("y.npy")
    for _ in range(2):
        began, glm = time.perf_counter(), adelie.glm.{family}(y)
        columns, settings = np.asfortranarray(X), dict(n_threads=2, progress_bar=False)
        adelie.cv_grpnet(columns, glm, seed=0, **settings).fit(columns, glm, **settings)
    print(time.perf_counter() - began)
    """

    def run():
        with tempfile.TemporaryDirectory() as folder:
            np.save(Path(folder, "X"), X)
            np.save(Path(folder, "y"), 1.0 * y)
            command = [os.path.abspath(os.environ["ADELIE_PYTHON"]), "-c", script]
            return Timed(None, float(subprocess.check_output(command, cwd=folder, env=ONE_THREAD)))

    return {"adelie": [run]} if "ADELIE_PYTHON" in os.environ else {}
