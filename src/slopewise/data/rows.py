"""`Rows`: all that a solver may know of the data."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from slopewise import progress
from slopewise.arrays import FLOAT_BYTES, Array, on_gpu
from slopewise.data import threads, tuning
from slopewise.data.block import OUTPUT_BYTES, Block
from slopewise.data.parts import Local, Parts, total
from slopewise.data.spill import Spilled
from slopewise.data.storage import Storage

type Stage = Callable[[Block], Block]

#: Enough rows to show the sizes of the columns and the spread of the scores.
PREVIEW_ROWS = 4096


@dataclass(eq=False)
class Rows:
    """Blocks at rest in `parts`, and how they are prepared for a solver.

    A block passes through the `stages`, which choose rows and never look at X. X is then made
    ready, less `shift`, and the block passes through `finish`. All of that acts row by row, so it
    gives the same rows however the parts are cut up or sampled.
    """

    parts: Parts[Block]
    storage: Storage
    stages: tuple[Stage, ...] = ()
    shift: Array | None = None
    finish: tuple[Stage, ...] = ()

    def __post_init__(self) -> None:
        #: Rows at rest, which counts those that a stage leaves out.
        self.stored = sum(self.storage.lengths)
        self.local = isinstance(self.parts, Local)
        self.small = self.local and self.stored * self.storage.row_bytes <= tuning.SMALL_BYTES
        #: Whether blocks are prepared only once, as sparse ones must be: that is slow.
        self.kept = self.small or (self.local and self.storage.sparse)
        self._last_sample: Rows | None = None

    @classmethod
    def of(cls, *blocks: Block) -> Rows:
        return cls.over(Local(blocks, threaded=not on_gpu(blocks[0].y)))

    @classmethod
    def over(cls, parts: Parts[Block]) -> Rows:
        return cls(parts, parts.reduce(Storage.of))

    # ---- Other views of the same parts

    def where(self, test: Callable[[Block], Any]) -> Rows:
        """The rows that pass a test, which must not look at X."""
        return self.map(lambda block: block.where(test(block)))

    def map(self, stage: Stage) -> Rows:
        """The rows as changed by a function that does not look at X."""
        return replace(self, stages=(*self.stages, stage))

    def then(self, stage: Stage) -> Rows:
        """The rows as changed by a function that does look at X."""
        return replace(self, finish=(*self.finish, stage))

    def scored(self, outputs: int) -> Rows:
        """To be cut into shorter blocks, if so many scores take more room than X."""
        if outputs <= max(self.storage.width + 1, self.storage.outputs):
            return self
        return replace(self, storage=self.storage._replace(outputs=outputs))

    def shifted(self, shift: Array) -> Rows:
        return replace(self, shift=shift)

    def columns(self, chosen: Array) -> Rows:
        """With only the columns of X that have these numbers."""
        row_bytes = min(self.storage.row_bytes, FLOAT_BYTES * len(chosen))
        narrower = replace(self, storage=self.storage._replace(row_bytes=row_bytes))
        return narrower.then(lambda block: block.changed(block.X.columns(chosen)))

    def relabelled(self, function: Callable[..., Block], *extras: list[Any]) -> Rows:
        """The rows with `function` applied to each whole part, before any stage."""
        return replace(self, parts=self.parts.map(function, *extras))

    # ---- Preparing blocks

    @cached_property
    def _prepare(self) -> Stage:
        """Dask sends this function to its workers, so it must not hold on to `self`."""
        return partial(_prepared, self.stages, self.shift, self.finish)

    def _fetch(self, part: Block, rows: slice | Array) -> Block:
        return self._prepare(part.take(rows))

    @cached_property
    def _pieces(self) -> Local[Block]:
        """The parts in memory, cut to the size of the cache. If `kept`, they are prepared too."""
        threaded = not self.storage.gpu
        blocks = [piece for part in self.parts for piece in part.split(self.storage.outputs)]
        pieces = Local(blocks, threaded=threaded)
        if self.kept:
            pieces = pieces.map(self._prepare)
        # Scores are cached where they take little room, in themselves or beside X.
        cached_outputs = tuning.SMALL_BYTES // (OUTPUT_BYTES * self.stored)
        cached_outputs += self.storage.width // tuning.COLUMNS_PER_CACHED_OUTPUT
        return Local([piece.caching(cached_outputs) for piece in pieces], threaded=threaded)

    @cached_property
    def _target_pieces(self) -> Local[Block]:
        """The parts in memory without X, cut to the size of the cache."""
        pieces = [piece for part in self.parts for piece in part.without_features().split()]
        return Local(pieces, threaded=not self.storage.gpu)

    @cached_property
    def _whole(self) -> Block:
        """The parts in memory as one block."""
        parts = list(self.parts)
        if len(parts) == 1:
            return parts[0]
        return Block.stack([part.ready() for part in parts])

    # ---- Passes

    def reduce[R](self, function: Callable[[Block], R]) -> R:
        """The sum of `function` over the blocks, of which some may be empty."""
        if self.kept:
            result = self._pieces.reduce(function)
        elif self.local:
            result = self._pieces.reduce(partial(_on_piece, function, self._prepare))
        else:
            outputs = self.storage.outputs
            result = self.parts.reduce(partial(_on_part, function, self._prepare, outputs))
        progress.tell(passed=True)
        return result

    def reduce_targets[R](self, function: Callable[[Block], R]) -> R:
        """`reduce` for a function of the targets and weights alone, which spares reading X."""
        stages = self.stages

        def on_part(block: Block) -> R:
            if stages:
                block = block.without_features()
            for stage in stages:
                block = stage(block)
            return function(block)

        if self.local and self.stored > tuning.MAX_WHOLE_TARGETS:
            return self._target_pieces.reduce(on_part)
        return self.parts.reduce(on_part)

    def collect(self, choose: Stage | None = None) -> Block:
        """All the rows, or the few that `choose` keeps of each block, as one block on the host."""
        if choose:
            blocks = self.reduce(lambda block: [choose(block).moved()])
        elif self.small and not self.storage.gpu:
            blocks = list(self._pieces.items)
        elif self.local:  # an array that needs no preparing is then not copied
            blocks = [self._prepare(part).moved() for part in self.parts]
        else:
            blocks = self.reduce(lambda block: [block.moved()])
        return Block.stack(blocks)

    # ---- Samples

    def sample(self, size: int, seed: int) -> Rows:
        """About `size` of the stored rows, in memory: one from each of as many equal runs."""
        if size >= self.stored:
            if self.local:
                return self
            return Rows.of(self.collect())

        picks = _stratified_picks(self.storage.lengths, size, seed)
        if self.local and len(picks) == 1:  # the threads share the work of gathering
            (part,) = self.parts
            runs = np.array_split(picks[0], math.ceil(size / part.best_length))
            blocks = Local(runs, threaded=not self.storage.gpu).map(partial(self._fetch, part))
            return Rows.of(*blocks)
        taken = self.parts.map(Block.take, picks).gather(self._prepare)
        self._last_sample = Rows.of(Block.stack(taken))
        return self._last_sample

    def preview(self) -> Rows:
        """A few thousand rows. Where fetching them takes a while, from the last sample."""
        source = self._last_sample or self
        return source.sample(PREVIEW_ROWS, seed=0)

    # ---- Batches, for descent

    def scan(self, batch: int, rng: np.random.Generator | None) -> Iterator[Block]:
        """Blocks that hold whole batches, but for the last; shuffled when there is an `rng`."""
        left_over: Block | None = None
        for part in self._parts_to_scan(rng):
            for block in self._runs_of(part, batch, rng):
                if left_over is not None:
                    block = Block.stack([left_over, block])
                    left_over = None
                in_whole_batches = len(block) - len(block) % batch
                if in_whole_batches < len(block):
                    left_over = block.take(slice(in_whole_batches, None))
                    block = block.take(slice(in_whole_batches))
                if in_whole_batches:
                    yield block
        if left_over is not None:
            yield left_over

    def _parts_to_scan(self, rng: np.random.Generator | None) -> Iterable[Block]:
        """Rows in memory are shuffled all together. On disk, the parts are shuffled first."""
        if rng and self.local:
            return [self._whole]
        if rng and isinstance(self.parts, Spilled):
            loaders = self.parts.loaders
            return Spilled([loaders[place] for place in rng.permutation(len(loaders))])
        return self.parts

    def _runs_of(self, part: Block, batch: int, rng: np.random.Generator | None) -> Iterator[Block]:
        """A part's rows, prepared in runs of whole batches that are about the size of the cache."""
        length = max(part.best_length // batch, 1) * batch
        runs = [slice(start, start + length) for start in range(0, len(part), length)]
        fetch = partial(self._fetch, part)
        if rng is None:
            return map(fetch, runs)
        order = rng.permutation(len(part))
        picks = [order[run] for run in runs]
        if len(picks) == 1 or self.storage.gpu:
            return map(fetch, picks)
        # Gathering shuffled rows is as slow as stepping through them, so it runs ahead.
        return threads.imap(fetch, picks)


def _prepared(
    stages: tuple[Stage, ...], shift: Array | None, finish: tuple[Stage, ...], block: Block
) -> Block:
    for stage in stages:
        block = stage(block)
    block = block.ready(shift)
    for stage in finish:
        block = stage(block)
    return block


def _on_piece[R](function: Callable[[Block], R], prepare: Stage, piece: Block) -> R:
    """`function` of a piece in memory, whose cache of scores outlives this pass."""
    return function(prepare(piece).with_cache_of(piece))


def _on_part[R](function: Callable[[Block], R], prepare: Stage, outputs: int, part: Block) -> R:
    """The sum of `function` over a part from disk or on Dask, a cache-sized piece at a time."""
    return total(function(prepare(piece)) for piece in part.split(outputs))


def _stratified_picks(lengths: list[int], size: int, seed: int) -> list[Array]:
    """A random row from each of `size` equal runs of all the rows, as places within each part."""
    run_length = sum(lengths) / size
    places_in_runs = np.random.default_rng(seed).random(size)
    chosen = ((np.arange(size) + places_in_runs) * run_length).astype(int)
    chosen = chosen[np.diff(chosen, prepend=-1) > 0]  # a row can straddle two runs

    starts = np.cumsum([0, *lengths[:-1]])
    by_part = np.split(chosen, np.searchsorted(chosen, starts[1:]))
    return [rows - start for rows, start in zip(by_part, starts, strict=True)]


def blas_for(rows: Rows) -> AbstractContextManager[None]:
    """Holds BLAS at one thread, unless the rows are too few for it to start another."""
    gram_work = rows.stored * (rows.storage.width + 1) ** 2
    if gram_work < tuning.MIN_THREADED_BLAS_WORK:
        return nullcontext()
    return threads.serial_blas
