"""The pass that sums X'AX as a dense matrix."""

from __future__ import annotations

from itertools import combinations

import numpy as np

from slopewise.arrays import Array, array_module
from slopewise.data.block import Block
from slopewise.solve import tuning
from slopewise.solve.axes import Axes
from slopewise.solve.curvature import Curvature
from slopewise.solve.design import Design

#: Smaller probabilities have products so small that single precision is slow on them.
NEGLIGIBLE_PROBABILITY = 1e-15


def sum_dense(design: Design, axes: Axes, curvature: Curvature, *, float32: bool = False) -> Array:
    """The mean of curvature·xx', in the coordinates of `axes`."""
    if design.classes:
        return _sum_softmax(design, axes, curvature, float32=float32)

    def on_block(block: Block) -> Array:
        values = curvature(block)[0]
        if float32:
            block = block.float32()
        return axes.gram(block, values)

    return design.rows.reduce(on_block) / design.weight


def sum_by_class(design: Design, axes: Axes, curvature: Curvature) -> list[Array]:
    """A matrix for each of softmax's K classes, as if they were uncoupled.

    Each is the class's own block, the mean of p(1 − p)·xx', times K/(K − 1). That is exact for
    differences between classes that are all equally likely.
    """
    factor = design.classes / (design.classes - 1)

    def on_block(block: Block) -> tuple[Array, ...]:
        return tuple(axes.gram(block, p * (1 - p) * factor) for p in curvature(block))

    return [design.averaged(gram) for gram in design.rows.reduce(on_block)]


def _sum_softmax(design: Design, axes: Axes, curvature: Curvature, *, float32: bool) -> Array:
    """The block of classes a ≠ b is the mean of −p_a·p_b·xx', and each row of blocks sums to 0."""
    classes, size = design.classes, len(axes.columns)
    if size < tuning.JOINT_GRAM_COLUMNS and classes >= tuning.JOINT_GRAM_CLASSES:
        blocks = -_all_pairs_at_once(design, axes, curvature, float32=float32)
    else:
        blocks = -_pair_by_pair(design, axes, curvature, float32=float32)
    # p(1 − p) as the sum of p times each other probability, so that a sure row keeps its digits.
    same = np.arange(classes)
    blocks[same, :, same] = 0.0
    blocks[same, :, same] = -blocks.sum(axis=2)
    return blocks.reshape(classes * size, classes * size) / design.weight


def _pair_by_pair(design: Design, axes: Axes, curvature: Curvature, *, float32: bool) -> Array:
    """The sums of p_a·p_b·xx' for a ≠ b, as (classes, axes, classes, axes)."""
    pairs = list(combinations(range(design.classes), 2))

    def on_block(block: Block) -> tuple[Array, ...]:
        p = curvature(block)
        if float32:
            block = block.float32()
        return tuple(axes.gram(block, p[a] * p[b]) for a, b in pairs)

    blocks = np.zeros((design.classes, len(axes.columns)) * 2)
    for (a, b), gram in zip(pairs, design.rows.reduce(on_block), strict=True):
        blocks[a, :, b] = gram
        blocks[b, :, a] = gram
    return blocks


def _all_pairs_at_once(design: Design, axes: Axes, curvature: Curvature, *, float32: bool) -> Array:
    """`_pair_by_pair` as one Gram matrix of p ⊗ x, which is twice the work but a single call."""
    classes, size = design.classes, len(axes.columns)
    run = tuning.JOINT_GRAM_ROWS

    def on_block(block: Block) -> Array:
        arrays = array_module(block.y)
        columns = block.matvec(axes.as_parameters().T)
        columns *= np.sqrt(block.weigh(arrays.ones(len(block))))
        p = curvature(block)
        if float32:
            columns = columns.astype(np.float32)
            p = np.where(p > NEGLIGIBLE_PROBABILITY, p, 0.0).astype(np.float32)
        gram = arrays.zeros((classes * size, classes * size))
        for start in range(0, len(block), run):
            rows = slice(start, start + run)
            products = (p[:, None, rows] * columns[:, rows]).reshape(classes * size, -1)
            gram += np.dot(products, products.T)
        return gram

    return design.rows.reduce(on_block).reshape(classes, size, classes, size)


def with_shift_curvature(matrix: Array, classes: int) -> Array:
    """Softmax ignores a shift common to all classes. Curvature there keeps steps clear of it."""
    if not classes:
        return matrix
    size = len(matrix) // classes
    diagonal_blocks = np.einsum("aiaj->ij", matrix.reshape(classes, size, classes, size))
    return matrix + np.tile(diagonal_blocks / classes**2, (classes, classes))
