"""Everything that `fit` accepts. A new loss, term or keyword joins the suite by one line here.

`exempt` names the changes that are not expected to leave the fit alone, such as the origin of a
column whose logarithm is taken.
"""

import re
from typing import NamedTuple

import slopewise as sw


class Choice(NamedTuple):
    options: dict
    exempt: frozenset
    #: The kind of target that it needs, as `tables.target` names them.
    target: str | None


def choice(y=None, exempt="", **options):
    return Choice(options, frozenset(exempt.split()), y)


#: A split draws rows by their place, and clusters by the order of their labels.
SPLIT = "rows spelling"
#: Descent, and a penalty on raw columns, act on the coefficients as they are written.
RAW = "origin unit baseline spelling"

LOSSES = [
    choice(y="numbers"),
    choice(y="numbers", loss="squared"),
    choice(y="numbers", loss="absolute"),
    choice(y="numbers", loss=sw.Quantile(0.7)),
    choice(y="numbers", loss="huber"),
    choice(y="numbers", loss=sw.Huber(1.0)),
    choice(y="positive", target="log(y)"),
    choice(y="numbers", target=["y", "y2"]),
    choice(y="counts", loss="poisson"),
    choice(y="positive", loss="gamma"),
    choice(y="counts", loss=sw.Tweedie(1.4)),
    choice(y="two classes"),
    choice(y="two classes", loss="logistic", class_weight="balanced"),
    choice(y="classes"),
    choice(y="classes", loss="softmax", class_weight={"mid": 2.0}),
]

TERMS = [
    choice(),
    choice(),
    choice(features=["a", "income", "g"]),
    choice(drop="b"),
    choice(categorical="grade"),
    choice(terms="a:b"),
    choice(terms="income:g"),
    choice(terms="g:h"),
    choice(terms="income^2"),
    choice(terms="log(size)", drop="size"),
    choice(terms=["month(day)", "log1p(size)"]),
    choice(terms="curve(a)"),
    choice(terms=["curve(income)", "curve(b)"]),
    choice(terms="pool(firm)"),
    choice(terms="curve(income):pool(h)"),
    choice(terms="auto", exempt=SPLIT),
    choice(formula="y ~ ."),
    choice(formula="y ~ income * g"),
    choice(formula="y ~ a * b + h + factor(grade)"),
    choice(formula="y ~ b + h + income:h"),
    choice(formula="y ~ poly(income, 2) * h + scale(size)"),
    choice(formula="y ~ h/b + sqrt(size) + I(size > 3) * income"),
    choice(formula="y ~ a + b + I(exposure/size) | town^h"),
    choice(formula="y ~ a + b + g | firm"),
    choice(formula="y ~ a + income | firm + town"),
    choice(formula="y ~ b + curve(income) | town:h"),
    choice(absorb="firm"),
    choice(absorb=["firm", "town"]),
    choice(intercept=False, exempt="origin baseline spelling"),
    choice(reference={"h": "h02"}, exempt="spelling"),
]

PENALTIES = [
    choice(penalty=sw.Ridge(0.05)),
    choice(penalty=sw.Ridge(0.05, standardize=False), exempt="unit"),
    choice(penalty=sw.Lasso(0.01)),
    choice(penalty=sw.ElasticNet(0.02, 0.5)),
    choice(penalty=sw.Ridge("cv"), exempt=SPLIT),
    choice(penalty=sw.Lasso("cv"), folds=3, exempt=SPLIT),
]

WEIGHTS = [
    choice(weights="weight"),
    choice(counts="repeats"),
    choice(counts="repeats"),
    choice(weights="weight", counts="repeats"),
]

ERRORS = [
    choice(se="classical"),
    choice(se="robust"),
    choice(se="HC3"),
    choice(se=None),
    choice(cluster="firm"),
    choice(cluster="firm"),
    choice(cluster=["firm", "town"]),
    choice(cluster="town:h"),
    choice(time="period"),
]

OTHERS = [
    choice(offset="exposure", exempt="array"),
    choice(offset="log(exposure)", exempt="array"),
    choice(missing="drop"),
    choice(missing="fill"),
    choice(missing="error"),
    choice(test=0.25, exempt=SPLIT),
    choice(test="cv", seed=3, exempt=SPLIT),
    choice(solver=sw.Exact(1e-10)),
    choice(solver=sw.Descent(epochs=30), exempt=f"{RAW} eliminated"),
    choice(device="cpu"),
]

#: Each list, with the chance that a model takes one of its choices.
GROUPS = [
    (LOSSES, 1.0),
    (TERMS, 1.0),
    (PENALTIES, 0.3),
    (WEIGHTS, 0.35),
    (ERRORS, 0.5),
    (OTHERS, 0.45),
]


def draw_model(rng):
    options, exempt, target = {}, frozenset(), None
    for choices, chance in GROUPS:
        drawn = choices[rng.integers(len(choices))]
        if rng.random() < chance:
            options, exempt = options | drawn.options, exempt | drawn.exempt
            target = drawn.target or target
    if "formula" in options and "target" in options:
        targets = options.pop("target")
        left = targets if isinstance(targets, str) else " + ".join(targets)
        options["formula"] = options["formula"].replace("y ~", f"{left} ~")
    if "penalty" in options and re.search(
        r"[:*^]", str(options.get("terms", options.get("formula")))
    ):
        exempt |= {"origin"}  # a product's penalty is on the product as it is written
    if options.get("intercept") is False and isinstance(options.get("solver"), sw.Descent):
        exempt |= {"columns"}  # the first text column keeps all its levels
    if "cluster" in options and "curve" in str(options):
        exempt |= {"spelling"}  # a curve's smoothness is checked on a split of the clusters
    return Choice(options, exempt, target)
