"""From a name and some numbers to a loss, and back: as users write one, and as a model keeps it."""

from __future__ import annotations

from collections.abc import Sequence

from slopewise.errors import InputError, option, require_choice
from slopewise.losses.base import NAMED, Loss
from slopewise.losses.families import FAMILIES
from slopewise.losses.glm import GLM
from slopewise.losses.links import LINKS
from slopewise.losses.log_link import Gamma, Poisson, Tweedie


def as_loss(loss: str | Loss, **options: float | None) -> Loss | None:
    """The loss that the user asked for, or None for "auto". `options` go by each `Loss.option`."""
    if isinstance(loss, Loss):
        if type(loss) is not GLM:  # which has checked its family and its link
            NAMED.require(loss)
        return _simplest(loss)

    if not _is_defined(loss):
        require_choice("loss", loss, ["auto", *sorted(NAMED)])
    parameters = []
    for option_name, value in options.items():
        if value is None:
            continue
        owner = next(name for name, kind in NAMED.items() if kind.option == option_name)
        if loss not in ("auto", owner):
            raise InputError(
                f"{option(option_name, value)} needs {option('loss', owner)}. Choose one loss."
            )
        loss = owner
        parameters.append(value)

    if loss == "auto":
        return None
    if loss == "quantile" and not parameters:
        raise InputError(f"Say which quantile, as in {option('Quantile', 0.9)}.")
    return _simplest(restored(loss, parameters))


def loss_names(*, classifies: bool) -> list[str]:
    """Those of the losses of classes, or those of the losses of numbers."""
    return [name for name, kind in NAMED.items() if kind().classifies == classifies]


def _simplest(loss: Loss) -> Loss:
    """At the ends of its range, Tweedie's loss is one with a formula of its own."""
    if isinstance(loss, Tweedie) and loss.power == 1:
        return Poisson()
    if isinstance(loss, Tweedie) and loss.power == 2:
        return Gamma()
    return loss


def _is_defined(name: object) -> bool:
    if not isinstance(name, str):
        return False
    if name in NAMED:
        return True
    family, link = _family_and_link(name)
    return family in FAMILIES and link in LINKS


def _family_and_link(name: str) -> tuple[str, str]:
    """The two parts of a name such as "binomial(cloglog)"."""
    family, _, link = name.removesuffix(")").partition("(")
    return family, link


def saved_parameters(losses: Sequence[Loss]) -> list[float]:
    """What a model keeps beside the name, from the loss that each target was fitted with."""
    if not losses[0].per_target:
        losses = losses[:1]
    return [float(value) for loss in losses for value in loss.extra_parameters]


def restored(name: str, parameters: Sequence[float], target: int = 0) -> Loss:
    """The loss of one target, from its name and the `saved_parameters`."""
    if name in NAMED:
        kind: type[Loss] = NAMED[name]
        if kind.per_target:
            parameters = parameters[target : target + 1]
        return kind.from_parameters(parameters)
    if not _is_defined(name):
        raise InputError(
            f"The model's loss, {name!r:.60}, is not defined here. Import the module that defines "
            "it or its family and link, or upgrade slopewise."
        )
    family, link = _family_and_link(name)
    return GLM(FAMILIES[family](*parameters), LINKS[link]())


def is_restorable(name: str, parameters: Sequence[float], targets: int) -> bool:
    """Whether a file's parameters are all that the loss needs, no more, and each in its range.

    A name that is not defined is no sign of damage, and raises the error of `restored`.
    """
    try:
        losses = [restored(name, parameters, target) for target in range(targets)]
        complete = not any(loss.needs_scale for loss in losses)
        return complete and saved_parameters(losses) == list(parameters)
    except (InputError, TypeError):
        if _is_defined(name):
            return False
        raise
