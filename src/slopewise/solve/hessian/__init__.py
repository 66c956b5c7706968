"""The Hessian H = X'AX + Q, for the rows' curvatures A and the penalty's matrix Q.

`Hessian` is all that its users need to know. A problem's size chooses how it is held: as a dense
`Cholesky` factor, as a `Schur` complement beside eliminated levels, or `MatrixFree`.
"""

__lazy_modules__ = [
    "slopewise.solve.hessian.matrix_free",
    "slopewise.solve.hessian.routes",
    "slopewise.solve.hessian.schur",
    "slopewise.solve.hessian.summed",
]

from slopewise.solve.hessian.base import (
    MIN_CURVATURE,
    Diagonal,
    Factored,
    Hessian,
    lost_curvature,
    saturation_level,
)
from slopewise.solve.hessian.cholesky import Cholesky
from slopewise.solve.hessian.matrix_free import MatrixFree
from slopewise.solve.hessian.routes import (
    constant_hessian,
    factored_hessian,
    hessian_cost_in_passes,
)
from slopewise.solve.hessian.schur import Schur
from slopewise.solve.hessian.summed import summed_hessian

__all__ = [
    "MIN_CURVATURE",
    "Cholesky",
    "Diagonal",
    "Factored",
    "Hessian",
    "MatrixFree",
    "Schur",
    "constant_hessian",
    "factored_hessian",
    "hessian_cost_in_passes",
    "lost_curvature",
    "saturation_level",
    "summed_hessian",
]
