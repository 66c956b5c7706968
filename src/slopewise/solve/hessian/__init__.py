"""The Hessian H = X'AX + Q, for the rows' curvatures A and the penalty's matrix Q.

`Hessian` is all that its users need to know. A problem's size chooses how it is held: as a dense
`Cholesky` factor, as a `Schur` complement beside eliminated levels, or `MatrixFree`.
"""

from slopewise.solve.hessian.base import MIN_CURVATURE, SATURATED, Diagonal, Factored, Hessian
from slopewise.solve.hessian.cholesky import Cholesky
from slopewise.solve.hessian.matrix_free import MatrixFree
from slopewise.solve.hessian.routes import (
    constant_hessian,
    factored_hessian,
    for_any_penalty,
    hessian_cost_in_passes,
)
from slopewise.solve.hessian.schur import Schur

__all__ = [
    "MIN_CURVATURE",
    "SATURATED",
    "Cholesky",
    "Diagonal",
    "Factored",
    "Hessian",
    "MatrixFree",
    "Schur",
    "constant_hessian",
    "factored_hessian",
    "for_any_penalty",
    "hessian_cost_in_passes",
]
