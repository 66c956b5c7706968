"""What a model has to say, as sections that the terminal, a notebook and the report all show."""

from __future__ import annotations

from slopewise.analysis.record import Record
from slopewise.model.display.coefficients import coefficient_tables
from slopewise.model.display.facts import (
    facts,
    further_notes,
    headline,
    held_out_name,
    medians,
    verdict,
)
from slopewise.model.display.metrics import metric_tables
from slopewise.model.display.sections import Section, Summary
from slopewise.model.display.terms import joint_test_tables, smooth_tables


def summarise(model: Record, *, with_notes: bool = True) -> Summary:
    sections = [_heading(model), *tables(model)]
    notes = further_notes(model)
    if with_notes and notes:
        sections.append(Section("Notes", lines=[f"- {note}" for note in notes]))
    return Summary(sections)


def tables(model: Record) -> list[Section]:
    scored = {"training": model.metrics}
    if model.test_metrics:
        scored[held_out_name(model)] = model.test_metrics
    return [
        *coefficient_tables(model),
        *smooth_tables(model),
        *joint_test_tables(model),
        *metric_tables(model, scored),
    ]


def _heading(model: Record) -> Section:
    lines = [f"{label}: {text}" for label, text in facts(model).items()]
    caution = medians(model)
    if caution:
        lines.append(caution)
    # An exact fit that converged is routine, and says so last. Any other ending comes first.
    if model.status == "converged" and not model.optimum:
        lines.append(verdict(model))
    else:
        lines.insert(0, verdict(model))
    return Section(headline(model), lines=lines)
