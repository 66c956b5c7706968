"""Wald tests of all the slopes together, and of each term with several features."""

from __future__ import annotations

__lazy_modules__ = ["slopewise.inference.penalised", "slopewise.solve.smoothing"]

from dataclasses import replace

import numpy as np

from slopewise.arrays import Array
from slopewise.inference.penalised import smooth_test
from slopewise.inference.results import Inference, Statistics, Test
from slopewise.inference.withheld import redundant_places
from slopewise.solve.loop import Result
from slopewise.solve.smoothing import Smoothed
from slopewise.terms.encoding import Encoding


class JointTests:
    """Its arrays are over the outputs, and the parameters that are not eliminated."""

    def __init__(
        self,
        inference: Inference,
        results: list[Result],
        roots: Array,
        is_finite: Array,
        null_space: Array,
    ) -> None:
        """`roots` are those of the outputs' covariances."""
        self.inference = inference
        self.design = results[0].problem.design
        others = self.design.others
        thetas = [result.problem.design.restore(result.theta) for result in results]
        self.theta = np.concatenate(thetas)[:, others]
        self.dofs = inference.degrees[:, others]
        self.roots = roots
        self.is_finite = is_finite
        self.null_space = null_space
        self.redundant = redundant_places(results[0])

    def statistics(
        self, encoding: Encoding, smoothed: list[Smoothed], residual_dof: float
    ) -> list[Statistics]:
        """Those of the inference, with each target's tests."""
        design = self.design
        features = design.width - design.absorbed
        completed = []
        for target, statistics in enumerate(self.inference.statistics):
            if design.classes:
                outputs = slice(None)
            else:
                outputs = slice(target, target + 1)
            tests = {name: self._wald(outputs, term) for name, term in encoding.families.items()}
            if smoothed and not self.inference.groups:
                tests |= self._smooth_tests(outputs, encoding, smoothed[target].edf, residual_dof)
            overall = None
            if len(design.others) > features and not smoothed:
                overall = self._wald(outputs, np.arange(features))
            joint = {name: test for name, test in tests.items() if test}
            completed.append(replace(statistics, overall=overall, joint=joint))
        return completed

    def _wald(self, outputs: slice, features: Array) -> Test | None:
        """Of those features that have errors, unless columns outside them can stand in."""
        design = self.design
        is_tested = np.zeros(design.width + 1, bool)
        is_tested[features + 1] = True
        is_tested = is_tested[design.others]
        if not self.is_finite[outputs, is_tested].all():
            return None
        vectors_of_other_columns = self.null_space[~is_tested[self.redundant]]
        if vectors_of_other_columns[:, is_tested].any():
            return None

        is_tested[self.redundant] = False
        is_tested &= np.isfinite(self.dofs[outputs]).all(axis=0)
        estimates = self.theta[outputs, is_tested]
        root = self.roots[outputs, is_tested]
        dofs = self.dofs[outputs, is_tested]
        if design.classes:  # softmax knows only differences
            estimates = estimates[1:] - estimates[0]
            root = root[1:] - root[0]
            dofs = dofs[1:]
        root = root.reshape(estimates.size, root.shape[2])
        return self.inference.wald(estimates.ravel(), root, dofs.ravel())

    def _smooth_tests(
        self, outputs: slice, encoding: Encoding, edfs: Array, residual_dof: float
    ) -> dict[str, Test | None]:
        others = self.design.others
        dof = self.inference.dof or residual_dof
        tests = {}
        for (term, smooth), edf in zip(encoding.smooths.items(), edfs, strict=True):
            in_term = (others >= smooth.parameters.start) & (others < smooth.parameters.stop)
            theta, root = self.theta[outputs, in_term], self.roots[outputs, in_term]
            tests[term.name] = smooth_test(theta, root, edf, dof)
        return tests
