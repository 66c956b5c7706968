"""slopewise fit | predict | evaluate | show"""

import sys
from contextlib import redirect_stdout
from typing import Annotated, Any

import typer

import slopewise as sw
from slopewise.cli import options as shared
from slopewise.cli import terminal
from slopewise.cli.options import (
    Data, DateFormat, Decimal, Encoding, Header, Json, ModelFile, Na, Sep, Sheet, Skip, Threshold, opt,
)
from slopewise.model import summary

app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False, context_settings={"help_option_names": ["-h", "--help"]})

COLUMNS, MODEL, PENALTY, DESCENT, SCALE = "Columns", "Model", "Penalty", "Gradient descent", "Scale"
Names = list[str] | None

#: What --json prints: the model's attributes of these names.
ATTRIBUTES = (
    *("loss", "penalty", "targets", "features", "classes", "rows", "coef", "intercept", "cost"),
    *("status", "gap", "std_err", "intercept_std_err", "p_values", "metrics", "test_metrics", "notes"),
)


def _version(asked: bool) -> None:
    if asked:
        print(f"slopewise {sw.__version__}")
        raise typer.Exit


@app.callback()
def _options(version: Annotated[bool, typer.Option("--version", callback=_version, help="Print the version.")] = False) -> None:
    """Exact, fast linear, logistic and softmax fits."""


@app.command()
def fit(
    data: Data,
    target: Annotated[Names, opt(None, 'The column to predict, or "log(column)".', "--target", "-t", metavar="COLUMN", default="the last")] = None,
    output: Annotated[str | None, opt(None, "Save the model.", "--output", "-o", metavar="MODEL.json")] = None,
    report: Annotated[str | None, opt(None, "Write a page with pictures.", metavar="FILE.html")] = None,
    json: Json = False,
    features: Annotated[Names, opt(COLUMNS, "Use this column; repeat for more.", metavar="COLUMN", default="all")] = None,
    drop: Annotated[Names, opt(COLUMNS, "Leave this column out.", metavar="COLUMN")] = None,
    categorical: Annotated[Names, opt(COLUMNS, "Treat this column as levels.", metavar="COLUMN")] = None,
    terms: Annotated[Names, opt(COLUMNS, "Add a:b, a^2 or log(a).", metavar="TERM")] = None,
    reference: Annotated[Names, opt(COLUMNS, "The level to compare with.", metavar="COLUMN=LEVEL")] = None,
    weights: Annotated[str | None, opt(COLUMNS, "The column of row weights.", metavar="COLUMN")] = None,
    missing: Annotated[str, opt(COLUMNS, "auto, drop, fill or error.", metavar="HOW", default=True)] = "auto",
    loss: Annotated[str, opt(MODEL, "auto, squared, absolute, quantile, huber, poisson, logistic or softmax.", metavar="NAME", default=True)] = "auto",
    quantile: Annotated[float | None, opt(MODEL, "Fit this quantile.", metavar="Q")] = None,
    delta: Annotated[float | None, opt(MODEL, "Huber's threshold.", metavar="D", default="from the residuals")] = None,
    class_weight: Annotated[Names, opt(MODEL, "balanced, or a weight for a class.", metavar="CLASS=W")] = None,
    intercept: Annotated[bool, opt(MODEL, "Whether the model has one.", default=True)] = True,
    se: Annotated[str, opt(MODEL, "Standard errors: auto, classical, robust or none.", metavar="KIND", default=True)] = "auto",
    test: Annotated[float | None, opt(MODEL, "Hold out this share of the rows for scoring.", metavar="SHARE")] = None,
    tol: Annotated[float | None, opt(MODEL, "The largest gap to the optimum.", metavar="GAP", default="1e-8")] = None,
    seed: Annotated[int, opt(MODEL, "Fixes splits, samples and shuffles.", metavar="N", default=True)] = 0,
    ridge: Annotated[str | None, opt(PENALTY, "Alpha, or cv to choose it.", metavar="A")] = None,
    lasso: Annotated[str | None, opt(PENALTY, "Alpha, or cv to choose it.", metavar="A")] = None,
    elastic_net: Annotated[str | None, opt(PENALTY, "Alpha, or cv to choose it.", metavar="A")] = None,
    l1_ratio: Annotated[float | None, opt(PENALTY, "The lasso's share of the elastic net.", metavar="R", default="0.5")] = None,
    standardize: Annotated[bool, opt(PENALTY, "Penalise in standard deviations.", default=True)] = True,
    folds: Annotated[int, opt(PENALTY, "Folds for cv.", metavar="N", default=True)] = 5,
    descent: Annotated[bool, opt(DESCENT, "Use descent, as any option below does.", "--descent")] = False,
    lr: Annotated[float | None, opt(DESCENT, "The learning rate.", metavar="RATE", default="a safe one")] = None,
    epochs: Annotated[int | None, opt(DESCENT, "Passes over the rows.", metavar="N", default="1000")] = None,
    batch_size: Annotated[int | None, opt(DESCENT, "Rows in each step.", metavar="N", default="all")] = None,
    shuffle: Annotated[bool | None, opt(DESCENT, "Reorder the rows for each epoch.", default="shuffle")] = None,
    optimizer: Annotated[str | None, opt(DESCENT, "sgd or adam.", metavar="NAME", default="sgd")] = None,
    momentum: Annotated[float | None, opt(DESCENT, "For sgd, from 0 to below 1.", metavar="M", default="0")] = None,
    init: Annotated[str | None, opt(DESCENT, "The coefficients, then the intercept.", metavar="W,B", default="0,0")] = None,
    log_every: Annotated[int | None, opt(DESCENT, "Print every Nth epoch.", metavar="N")] = None,
    sep: Sep = None,
    decimal: Decimal = None,
    encoding: Encoding = None,
    header: Header = None,
    skip: Skip = None,
    na: Na = None,
    date_format: DateFormat = None,
    sheet: Sheet = None,
    device: Annotated[str | None, opt(SCALE, "cpu or cuda.", metavar="NAME", default="cpu")] = None,
    scheduler: Annotated[str | None, opt(SCALE, "Run on this Dask cluster.", metavar="ADDRESS")] = None,
    workers: Annotated[int | None, typer.Option(min=1, metavar="N", help="Run on a new local cluster.", rich_help_panel=SCALE)] = None,
) -> None:
    """Fit a model to a table and print it."""
    solver = shared.choose_solver(
        tol, descent, init, lr=lr, epochs=epochs, batch_size=batch_size, shuffle=shuffle,
        optimizer=optimizer, momentum=momentum, log_every=log_every,
    )  # fmt: skip
    keywords: dict[str, Any] = {
        "loss": shared.choose_loss(loss, quantile, delta),
        "penalty": shared.choose_penalty(ridge, lasso, elastic_net, l1_ratio, standardize),
        "reference": shared.as_pairs("--reference", reference),
        "class_weight": shared.choose_class_weight(class_weight),
        "se": None if se.lower() == "none" else se,
    }
    source = sw.read(data, sep=sep, decimal=decimal, encoding=encoding, header=header, skip=skip, na=na or (), date_format=date_format, sheet=sheet)
    shared.check_outputs([output, report], source)
    with (
        shared.on_cluster(source, scheduler, workers) as source,
        terminal.collecting(),
        terminal.progress_bar(log_every is None),
        redirect_stdout(sys.stderr if json else sys.stdout),
    ):
        model = sw.fit(
            source, target=target, features=features, drop=drop, categorical=categorical,
            terms=terms, solver=solver, weights=weights, intercept=intercept, missing=missing,
            test=test, folds=folds, seed=seed, device=device, **keywords,
        )  # fmt: skip
        if output:
            model.save(output)
        if report:
            sw.report(model, source, report)
    _show(model, json)


def _show(model: sw.Model, json: bool) -> None:
    if json:
        history = {name: getattr(model.history, name) for name in ("cost", "seconds", "steps", "coef", "intercept")}
        terminal.show_json({name: getattr(model, name) for name in ATTRIBUTES} | {"history": history})
    else:
        terminal.show(summary.summarise(model, with_notes=False).sections)
    terminal.say(model.notes)


@app.command()
def predict(
    model_file: ModelFile,
    data: Data,
    output: Annotated[str | None, opt(None, "Write here instead of printing.", "--output", "-o", metavar="OUT.csv|OUT.parquet")] = None,
    proba: Annotated[bool, opt(None, "Add each class's probability.", "--proba")] = False,
    threshold: Threshold = None,
    interval: Annotated[float | None, opt(None, "Add a prediction interval, such as 0.95.", metavar="LEVEL")] = None,
    keep: Annotated[Names, opt(None, "Carry this column into the output.", metavar="COLUMN")] = None,
    sep: Sep = None,
    decimal: Decimal = None,
    encoding: Encoding = None,
    header: Header = None,
    skip: Skip = None,
    na: Na = None,
    date_format: DateFormat = None,
    sheet: Sheet = None,
) -> None:
    """Write one prediction for each row of a table."""
    from slopewise.cli.predictions import Extras, write_predictions

    model = sw.load(model_file)
    source = sw.read(data, sep=sep, decimal=decimal, encoding=encoding, header=header, skip=skip, na=na or (), date_format=date_format, sheet=sheet)
    shared.check_outputs([output], source, model_file)
    with terminal.progress_bar(bool(output)):
        notes = write_predictions(model, source, output, Extras(keep or [], proba, threshold, interval))
    terminal.say(notes)


@app.command()
def evaluate(
    model_file: ModelFile,
    data: Data,
    threshold: Threshold = None,
    weights: Annotated[str | None, opt(None, "The column of row weights.", metavar="COLUMN", default="as in training")] = None,
    json: Json = False,
    sep: Sep = None,
    decimal: Decimal = None,
    encoding: Encoding = None,
    header: Header = None,
    skip: Skip = None,
    na: Na = None,
    date_format: DateFormat = None,
    sheet: Sheet = None,
) -> None:
    """Score a model on a table that holds its target."""
    model = sw.load(model_file)
    source = sw.read(data, sep=sep, decimal=decimal, encoding=encoding, header=header, skip=skip, na=na or (), date_format=date_format, sheet=sheet)
    with terminal.collecting() as notes, terminal.progress_bar():
        metrics = model.evaluate(source, weights=weights, threshold=threshold)
    if json:
        terminal.show_json(metrics)
    else:
        terminal.show(summary.metrics(model, {"this data": metrics}))
    terminal.say(notes)


@app.command()
def show(model_file: ModelFile, json: Json = False) -> None:
    """Print a saved model."""
    _show(sw.load(model_file), json)
