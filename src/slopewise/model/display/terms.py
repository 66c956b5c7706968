"""The tables of a summary that have a row for each whole term: smooth terms, and joint tests."""

from __future__ import annotations

from slopewise.analysis.record import Record
from slopewise.errors import listing
from slopewise.inference.results import Statistics, Test
from slopewise.model.display.figures import degrees_of_freedom, figure, p_figure
from slopewise.model.display.sections import Section, without_empty

#: A term with fewer effective degrees of freedom would show "0.0": it has been shrunk away.
MIN_EDF = 0.05


def smooth_tables(model: Record) -> list[Section]:
    """For each target, a row for each curve and pool, the most important first."""
    if not model.smooths:
        return []
    return [_smooth_table(model, index) for index in range(len(model.targets))]


def _smooth_table(model: Record, target_index: int) -> Section:
    target = model.targets[target_index]
    terms = [term for term in model.smooths if term.target == target]
    terms.sort(key=lambda term: -term.importance)

    p_values = {}
    inference = model.inference
    if inference:
        shown = terms  # a term that was shrunk away still has its test
        for name, test in inference.statistics[target_index].joint.items():
            p_values[name] = p_figure(inference.p_value(test))
    else:
        shown = [term for term in terms if term.edf >= MIN_EDF]

    columns = [
        ("", [term.name for term in shown]),
        ("importance", [figure(term.importance, digits=3) for term in shown]),
        ("edf", [f"{term.edf:.1f}" for term in shown]),
        ("spread", [figure(term.spread, digits=4) for term in shown]),
        ("p", [p_values.get(term.name, "") for term in shown]),
    ]
    lines = [
        "Importance is the deviation of a term's part of the score; edf is how many plain "
        "coefficients it is worth."
    ]
    shrunk_away = [term.name for term in terms if term not in shown]
    if shrunk_away:
        lines.append(f"Shrunk to nothing: {listing(shrunk_away)}.")
    return Section.of(_titled("Curves and pools", model, target), without_empty(columns), lines)


def joint_test_tables(model: Record) -> list[Section]:
    """For each target, the Wald tests that several coefficients are all zero."""
    inference = model.inference
    if inference is None:
        return []
    sections = []
    for target, statistics in zip(model.targets, inference.statistics, strict=True):
        by_name = _joint_tests(model, statistics)
        if not by_name:
            continue
        tests = by_name.values()
        is_f_test = any(test.dof or inference.dof for test in tests)
        columns = [
            ("", list(by_name)),
            ("F" if is_f_test else "χ²", [figure(test.statistic, digits=5) for test in tests]),
            ("df", [degrees_of_freedom(test.size, test.dof or inference.dof) for test in tests]),
            ("p", [p_figure(inference.p_value(test)) for test in tests]),
        ]
        title = _titled("Joint tests", model, target)
        sections.append(Section.of(f"{title}, of all terms that hold a column", columns))
    return sections


def _joint_tests(model: Record, statistics: Statistics) -> dict[str, Test]:
    """By name. Those of curves and pools are left to their own table."""
    tests = {}
    if statistics.overall and statistics.overall.size > 1:
        tests["all features"] = statistics.overall
    smooth_names = {term.name for term in model.smooths}
    for name, test in statistics.joint.items():
        if name not in smooth_names:
            tests[name] = test
    return tests


def _titled(title: str, model: Record, target: str) -> str:
    """The title, with the target's name if the model has several."""
    if len(model.targets) > 1:
        return f"{title} for {target}"
    return title
