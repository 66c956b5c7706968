"""Wald tests of whole terms, of types II and III (Fox, 2016, chapter 8).

Type II tests a term after all others but those that contain it. Type III tests it at the
unweighted average of the other factors' levels, and at 0 of the numbers that it is crossed with.
Neither depends on a factor's baseline.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property, reduce
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from slopewise.analysis.estimates import covariance_root
from slopewise.analysis.record import Record
from slopewise.arrays import Array
from slopewise.errors import InputError
from slopewise.inference.results import Inference, Test
from slopewise.terms.base import Term

if TYPE_CHECKING:
    import polars as pl


class ModelTerm(NamedTuple):
    """A term as a formula has it. A polynomial times a factor is stored in several pieces."""

    name: str
    variables: frozenset[str]
    #: Each piece, with the places of its parameters.
    pieces: dict[Term, Array]
    places: Array


def anova(model: Record, kind: int) -> pl.DataFrame:
    import polars as pl

    if kind not in (2, 3):
        raise InputError(f"type cannot be {kind!r}. Pass 2 or 3.")
    tests = TermTests.of(model)
    inference = tests.inference
    rows: list[tuple[Any, ...]] = []
    for target, target_name in enumerate(model.targets):
        found = {term.name: tests.test(term, target, kind) for term in tests.terms}
        for smooth in model.encoding.smooths:
            found[smooth.name] = inference.statistics[target].joint.get(smooth.name)
        for name, test in found.items():
            if test is None:
                rows.append((target_name, name, None, None, None, None))
                continue
            denominator, p_value = test.dof or inference.dof, inference.p_value(test)
            rows.append((target_name, name, test.statistic, test.size, denominator, p_value))
    schema = {
        "output": pl.String,
        "term": pl.String,
        "statistic": pl.Float64,
        "df": pl.Int64,
        "df_residual": pl.Float64,
        "p_value": pl.Float64,
    }
    table = pl.DataFrame(rows, schema=schema, orient="row")
    return table if len(model.targets) > 1 else table.drop("output")


@dataclass(frozen=True)
class TermTests:
    model: Record
    inference: Inference
    #: (outputs, 1 + features, columns): a matrix C for each output, with CC' its covariance.
    root: Array

    @classmethod
    def of(cls, model: Record) -> TermTests:
        return cls(model, *covariance_root(model, "anova"))

    @cached_property
    def terms(self) -> list[ModelTerm]:
        """The unpenalised ones."""
        encoding = self.model.encoding
        if encoding.is_matrix:
            names = enumerate(self.model.features, 1)
            return [ModelTerm(name, frozenset([name]), {}, np.array([at])) for at, name in names]
        by_name: dict[str, dict[Term, Array]] = {}
        for piece, span in encoding.elements.items():
            if piece.width and not piece.is_smooth:
                by_name.setdefault(piece.name, {})[piece] = np.arange(span.start, span.stop) + 1
        terms = []
        for name, pieces in by_name.items():
            variables = frozenset(margin.name for margin in next(iter(pieces)).margins)
            terms.append(ModelTerm(name, variables, pieces, np.concatenate([*pieces.values()])))
        return terms

    def test(self, term: ModelTerm, target: int, kind: int) -> Test | None:
        """None where the data cannot tell the term from others, or it separates the classes."""
        containing = [other.places for other in self.terms if other.variables > term.variables]
        higher = np.concatenate([np.zeros(0, int), *containing])
        if not self._is_testable(np.append(term.places, higher)):
            return None
        if kind == 3 and term.pieces:
            hypothesis = self._at_average_levels(term)
            if len(higher) or np.count_nonzero(hypothesis) > len(hypothesis):
                return self._type_3(hypothesis, term, target)
        return self._type_2(term.places, higher, target)

    def _is_testable(self, places: Array) -> bool:
        """Not if one separates, or a redundant feature outside them could stand in for one."""
        features = set((places - 1).tolist())
        if not features.isdisjoint(self.model.separating):
            return False
        redundant = self.model.redundant.items()
        return all(own in features or features.isdisjoint(others) for own, others in redundant)

    def _type_2(self, own: Array, higher: Array, target: int) -> Test | None:
        """Of θ_own less its regression on θ_higher. Its χ² is χ²(own, higher) − χ²(higher)."""
        tested = self._for_outputs(self._selecting(own, target), target)
        if len(higher):
            given = self._for_outputs(self._selecting(higher, target), target)
            slopes = np.linalg.lstsq(self._root_of(given).T, self._root_of(tested).T)[0]
            tested = tested - np.tensordot(slopes.T, given, axes=1)
        return self._wald(tested, self.inference.pooled_degrees(tested))

    def _type_3(self, hypothesis: Array, term: ModelTerm, target: int) -> Test | None:
        combinations = self._for_outputs(hypothesis, target)
        if not self.inference.is_estimable(combinations).all():
            raise InputError(
                f'A type 3 test of "{term.name}" averages over combinations of levels that the '
                "training rows did not have. Use type 2."
            )
        return self._wald(combinations, self.inference.pooled_degrees(combinations))

    def _selecting(self, places: Array, target: int) -> Array:
        """A row for each of those parameters that was estimated, and has degrees of freedom."""
        degrees = self.inference.degrees
        has_dof = np.isfinite(degrees if self._is_softmax else degrees[[target]]).all(axis=0)
        kept = [at for at in places.tolist() if has_dof[at] and at - 1 not in self.model.redundant]
        return np.equal.outer(kept, np.arange(len(has_dof))) * 1.0

    @property
    def _is_softmax(self) -> bool:
        return len(self.root) > len(self.model.targets)

    def _for_outputs(self, rows: Array, target: int) -> Array:
        """As (count, outputs, 1 + features). Softmax knows only differences between classes."""
        outputs = np.eye(len(self.root))
        weights = outputs[1:] - outputs[0] if self._is_softmax else outputs[[target]]
        return np.einsum("ko,rp->krop", weights, rows).reshape(-1, *self.root.shape[:2])

    def _root_of(self, combinations: Array) -> Array:
        return np.tensordot(combinations, self.root, axes=2)

    def _wald(self, combinations: Array, dofs: Array) -> Test | None:
        estimates = np.tensordot(combinations, self.model.parameters, axes=2)
        return self.inference.wald(estimates, self._root_of(combinations), dofs)

    def _at_average_levels(self, term: ModelTerm) -> Array:
        """A row for each parameter of the term: what it would be under sum-to-zero coding."""
        hypothesis = np.zeros((len(term.places), self.root.shape[1]))
        others = []
        for other in self.terms:
            others += [(piece.margins, places) for piece, places in other.pieces.items()]
        if self.model.has_intercept:
            others.append(((), np.zeros(1, int)))
        first_row = 0
        for piece in term.pieces:
            for margins, places in others:
                weights = self._share(piece.margins, margins)
                if weights is not None:
                    hypothesis[first_row : first_row + piece.width, places] = weights
            first_row += piece.width
        return hypothesis

    def _share(self, tested: tuple[Term, ...], other: tuple[Term, ...]) -> Array | None:
        """How the parameters of another product count in the tested one's, if they do."""
        own_codings, own_numbers = self._split(tested)
        other_codings, other_numbers = self._split(other)
        if own_numbers.keys() != other_numbers.keys():
            return None
        # For each variable, a matrix from the other's features to the tested product's.
        blocks = {
            name: np.equal.outer(features, other_numbers[name]) * 1.0
            for name, features in own_numbers.items()
        }
        for name, coding in own_codings.items():
            at_levels = other_codings.get(name, np.ones((len(coding), 1)))
            baseline = ~coding.any(axis=1)
            blocks[name] = coding.T @ (at_levels - at_levels[baseline].sum(axis=0))
        for name in other_codings.keys() - own_codings.keys():
            blocks[name] = other_codings[name].mean(axis=0, keepdims=True)
        row_order = [margin.name for margin in tested]
        column_order = [margin.name for margin in other]
        return _kronecker(blocks, row_order, column_order)

    def _split(self, margins: tuple[Term, ...]) -> tuple[dict[str, Array], dict[str, list[str]]]:
        """The coding of each margin that has levels, and the features of each other margin."""
        inputs = self.model.encoding.by_name
        codings, numbers = {}, {}
        for margin in margins:
            coding = margin.level_coding(inputs)
            if coding is None:
                numbers[margin.name] = margin.feature_names(inputs)
            else:
                codings[margin.name] = coding
        return codings, numbers


def _kronecker(blocks: dict[str, Array], row_order: list[str], column_order: list[str]) -> Array:
    """The Kronecker product, with its rows and its columns each nested in an order of their own.

    A block that an order does not name has one row, or one column.
    """
    names = list(blocks)
    tensor = reduce(np.multiply.outer, blocks.values())  # the row and column axes alternate
    rows = [2 * names.index(name) for name in dict.fromkeys(row_order + names)]
    columns = [2 * names.index(name) + 1 for name in dict.fromkeys(column_order + names)]
    height = np.prod([len(block) for block in blocks.values()])
    return tensor.transpose(rows + columns).reshape(height, -1)
