"""Links: how a row's score s stands for its mean μ."""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import numpy as np

from slopewise.arrays import Array
from slopewise.losses.registry import Registry

LINKS = Registry()


class Derivatives(NamedTuple):
    """A function of the score, and its first two derivatives in the score."""

    value: Any
    first: Any
    second: Any


@dataclass(frozen=True)
class Link(ABC):
    """The mean rises with the score. Scores and means are (outputs, rows) arrays.

    A link has no parameters: a model keeps only its name.
    """

    name: ClassVar[str]
    #: What exp(coefficient) is called, where that means something.
    ratio: ClassVar[str] = ""

    def __init_subclass__(cls) -> None:
        LINKS.enter(cls)

    @property
    def score_name(self) -> str:
        """What a summary calls the score."""
        return self.name

    @abstractmethod
    def __call__(self, mean: Any) -> Any:
        """The score that predicts `mean`."""

    @abstractmethod
    def mean(self, score: Array) -> Array:
        """μ."""

    @abstractmethod
    def mean_slope(self, score: Array) -> Any:
        """dμ/ds."""


class PositiveLink(Link):
    """A link to means above 0. It is stated in logarithms, which keep their digits in the tails.

    A certificate needs a convex loss, and a family decides that from the facts below. None of them
    is assumed: a link states those that are true of it.
    """

    #: Whether log μ is concave in the score. Of a probability, whether log(1 − μ) is too.
    log_concave: ClassVar[bool] = False
    #: Whether μ is convex in the score, and whether even log μ is.
    convex: ClassVar[bool] = False
    log_convex: ClassVar[bool] = False

    @abstractmethod
    def log_mean(self, score: Array) -> tuple[Any, Any, Any]:
        """log μ, and its first two derivatives in the score."""

    def mean(self, score: Array) -> Array:
        log_mean, _, _ = self.log_mean(score)
        return np.exp(log_mean)

    def mean_slope(self, score: Array) -> Array:
        log_mean, log_slope, _ = self.log_mean(score)
        return np.exp(log_mean) * log_slope


class ProbabilityLink(PositiveLink):
    """A link to the probability μ of the second of two classes."""

    @abstractmethod
    def log_complement(self, score: Array) -> tuple[Any, Any, Any]:
        """log(1 − μ), and its first two derivatives in the score."""

    def probabilities(self, score: Array) -> Array:
        """1 − μ above μ, as (2, rows)."""
        log_complement, _, _ = self.log_complement(score)
        return np.concatenate([np.exp(log_complement), self.mean(score)])


class Identity(Link):
    """μ = s."""

    name = "identity"

    def __call__(self, mean: Any) -> Any:
        return mean

    def mean(self, score: Array) -> Array:
        return score

    def mean_slope(self, score: Array) -> float:
        return 1.0


class Log(PositiveLink):
    """μ = exp(s)."""

    name = "log"
    score_name = "logarithm"
    ratio = "ratio"
    log_concave = True
    convex = True
    log_convex = True

    def __call__(self, mean: Any) -> Any:
        return np.log(mean)

    def log_mean(self, score: Array) -> Derivatives:
        return Derivatives(score, 1.0, 0.0)

    def mean(self, score: Array) -> Array:
        return np.exp(score)

    def mean_slope(self, score: Array) -> Array:
        return np.exp(score)


class Logit(ProbabilityLink):
    """μ = 1 / (1 + exp(−s))."""

    name = "logit"
    score_name = "log-odds"
    ratio = "odds ratio"
    log_concave = True

    def __call__(self, mean: Any) -> Any:
        return np.log(mean / (1 - mean))

    def log_mean(self, score: Array) -> Derivatives:
        complement = self.mean(-score)
        return Derivatives(-np.logaddexp(0.0, -score), complement, -self.mean_slope(score))

    def log_complement(self, score: Array) -> Derivatives:
        return Derivatives(-np.logaddexp(0.0, score), -self.mean(score), -self.mean_slope(score))

    def mean(self, score: Array) -> Array:
        tail = np.exp(-np.abs(score))  # at most 1, so it cannot overflow
        return np.where(score > 0, 1.0, tail) / (1.0 + tail)

    def mean_slope(self, score: Array) -> Array:
        return self.mean(score) * self.mean(-score)

    def probabilities(self, score: Array) -> Array:
        return self.mean(np.concatenate([-score, score]))


class MultinomialLogit(Link):
    """μₖ = exp(sₖ) / Σ exp(s), for a score sₖ of each class."""

    name = "multinomial logit"
    score_name = "log-odds"

    def __call__(self, mean: Any) -> Any:
        """The scores that sum to zero."""
        log_mean = np.log(mean)
        return log_mean - log_mean.mean()

    def mean(self, score: Array) -> Array:
        odds = np.exp(score - score.max(axis=0))  # against the likeliest class
        return odds / odds.sum(axis=0)

    def mean_slope(self, score: Array) -> Array:
        """Of each class's probability in that class's score."""
        probability = self.mean(score)
        return probability * (1 - probability)
