"""One draw of the suite: a table, a model, and some changes."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pytest

from invariance.changes import CHANGES, Case
from invariance.known import faults_for
from invariance.models import draw_model
from invariance.outcomes import assert_same, outcome_of
from invariance.tables import draw_table

CHANGES_PER_DRAW = 3


class Draw(NamedTuple):
    seed: int
    case: Case
    #: The names of the changes that should leave its fit alone.
    applicable: list[str]

    @classmethod
    def of(cls, seed, model=None):
        """With a `model`, only the table is random. A new line of models does not alter it."""
        rng = np.random.default_rng(seed)
        drawn = draw_model(rng)
        model = model or drawn
        call = " ".join(map(str, model.options.values()))
        table = draw_table(rng, model.target, call)
        applicable = [name for name in CHANGES if name not in model.exempt]
        if "counts" not in model.options:
            applicable.remove("counts")
        return cls(seed, Case(table, table, model.options), applicable)

    @property
    def changes(self):
        """A few at random, and the one for counts wherever there are any."""
        order = np.random.default_rng([self.seed, 1]).permutation(self.applicable).tolist()
        if self.seed % 3:  # Dask's scheduler takes as long as all the other changes together
            order.remove("dask")
        return sorted(order, key=lambda name: name != "counts")[:CHANGES_PER_DRAW]

    def changed(self, name, folder):
        """The case after a change, with its outcome. None if the change does not apply."""
        rng = np.random.default_rng([self.seed, *name.encode()])
        with pytest.MonkeyPatch.context() as patch:
            case = CHANGES[name](self.case, rng, folder, patch)
            return None if case is None else (case, outcome_of(case))

    def check(self, name, expected, folder):
        """Raises an AssertionError if the change alters the outcome, unless a known fault explains
        that. Returns that fault."""
        changed = self.changed(name, folder)
        if changed is None:
            return None
        case, found = changed
        try:
            assert_same(found, expected, case)
        except AssertionError as failure:
            for fault in faults_for(name, expected, self.case.options, str(failure)):
                if fault.within:
                    assert_same(found, expected, replace(case, same_errors=False), fault.within)
                return fault
            raise
        return None
