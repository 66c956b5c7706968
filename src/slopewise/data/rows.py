"""`Rows`: all that a solver may know of the data."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, NamedTuple, TypeAlias, TypeVar

import numpy as np

from slopewise import progress
from slopewise.arrays import Array, on_gpu
from slopewise.data import threads
from slopewise.data.block import Block
from slopewise.data.matrix import Sparse
from slopewise.data.parts import Local, Parts, total
from slopewise.data.spill import Spilled

R = TypeVar("R")
Stage: TypeAlias = Callable[[Block], Block]

#: Data up to this size is prepared once and kept. Larger data is prepared anew, a block at a time.
SMALL_BYTES = 48_000_000
PREVIEW_ROWS = 4096
#: More targets than this are shared out among the threads.
MAX_WHOLE_TARGETS = 50_000


class Storage(NamedTuple):
    """What the blocks at rest look like."""

    lengths: list[int]
    width: int
    row_bytes: float
    dense: bool
    sparse: bool
    gpu: bool
    #: Whether any row has weight 0, and whether any has a weight other than 0 or 1.
    absent: bool
    weighted: bool
    offset: bool
    #: The scores of a row, which take room in the cache too.
    outputs: int
    #: As in `Block`.
    precision: Any

    @classmethod
    def of(cls, block: Block) -> Storage:
        X, weights, sparse = block.X, block.weights, isinstance(block.X, Sparse)
        dense = X.row_bytes == 8 * X.shape[1] and not sparse
        absent = weights is not None and bool((weights == 0).any())
        weighted = weights is not None and bool((weights**2 != weights).any())
        shape, offset = ([len(block)], X.shape[1], X.row_bytes), "offset" in block.columns
        return cls(
            *shape, dense, sparse, on_gpu(block.y), absent, weighted, offset, 1, block.precision
        )

    def __add__(self, other: Any) -> Storage:
        largest: Any = [*map(max, self[1:-1], other[1:-1]), np.maximum(self[-1], other[-1])]
        return Storage(self.lengths + other.lengths, *largest)


@dataclass(eq=False)
class Rows:
    """Blocks at rest in `parts`, seen through `stages` that choose rows and then through `finish`.

    Both act row by row, so they give the same rows however the parts are cut up or sampled.
    """

    parts: Parts[Block]
    storage: Storage
    stages: tuple[Stage, ...] = ()
    shift: Array | None = None
    finish: tuple[Stage, ...] = ()

    def __post_init__(self) -> None:
        #: Rows at rest, which counts those that a stage leaves out.
        self.stored = sum(self.storage.lengths)
        self._sampled: Rows | None = None
        self.local = isinstance(self.parts, Local)
        self.small = self.local and self.stored * self.storage.row_bytes <= SMALL_BYTES
        #: Whether blocks are prepared only once, as sparse ones must be: that is slow.
        self.kept = self.small or (self.local and self.storage.sparse)

    @classmethod
    def of(cls, *blocks: Block) -> Rows:
        return cls.over(Local(blocks, threaded=not on_gpu(blocks[0].y)))

    @classmethod
    def over(cls, parts: Parts[Block]) -> Rows:
        return cls(parts, parts.reduce(Storage.of))

    def where(self, test: Callable[[Block], Any]) -> Rows:
        """The rows that pass a test, which must not look at X."""
        return self.map(lambda block: block.where(test(block)))

    def map(self, stage: Stage) -> Rows:
        """The rows as changed by a function that does not look at X."""
        return replace(self, stages=(*self.stages, stage))

    def scored(self, outputs: int) -> Rows:
        """To be cut into shorter blocks, if so many scores take more room than X."""
        if outputs <= max(self.storage.width + 1, self.storage.outputs):
            return self
        return replace(self, storage=self.storage._replace(outputs=outputs))

    def shifted(self, shift: Array) -> Rows:
        return replace(self, shift=shift)

    def columns(self, chosen: Array) -> Rows:
        storage = self.storage._replace(row_bytes=min(self.storage.row_bytes, 8 * len(chosen)))
        narrower = replace(self, storage=storage)
        return narrower.then(lambda block: block.changed(block.X.columns(chosen)))

    def then(self, stage: Stage) -> Rows:
        """The rows as changed by a function that does look at X."""
        return replace(self, finish=(*self.finish, stage))

    def relabelled(self, function: Callable[..., Block], *extras: list[Any]) -> Rows:
        """The rows with `function` applied to each whole part, before any stage."""
        return replace(self, parts=self.parts.map(function, *extras))

    @cached_property
    def _prepare(self) -> Stage:
        stages, shift, finish = self.stages, self.shift, self.finish  # Dask must not be sent `self`

        def prepare(block: Block) -> Block:
            for stage in stages:
                block = stage(block)
            block = block.ready(shift)
            for stage in finish:
                block = stage(block)
            return block

        return prepare

    @cached_property
    def _pieces(self) -> Local[Block]:
        """Blocks in memory cut to the size of the cache, and prepared already if they are
        `kept`."""
        pieces = Local(
            [p for part in self.parts for p in part.split(self.storage.outputs)],
            not self.storage.gpu,
        )
        if self.kept:
            pieces = pieces.map(self._prepare)
        outputs = SMALL_BYTES // (16 * self.stored) + self.storage.width // 32
        return Local([piece.caching(outputs) for piece in pieces], not self.storage.gpu)

    def reduce(self, function: Callable[[Block], R]) -> R:
        """The sum of `function` over the blocks, of which some may be empty."""
        prepare, outputs = self._prepare, self.storage.outputs
        if self.kept:
            result = self._pieces.reduce(function)
        elif self.local:
            result = self._pieces.reduce(lambda b: function(prepare(b).with_cache_of(b)))
        else:
            result = self.parts.reduce(
                lambda p: total(function(prepare(b)) for b in p.split(outputs))
            )
        progress.tell(passed=True)
        return result

    def reduce_targets(self, function: Callable[[Block], R]) -> R:
        """`reduce` for a function of the targets and weights alone, which spares reading X."""
        stages = self.stages

        def on_part(block: Block) -> R:
            if stages:
                block = block.without_features()
            for stage in stages:
                block = stage(block)
            return function(block)

        cut_up = self.local and self.stored > MAX_WHOLE_TARGETS
        return (self._targets if cut_up else self.parts).reduce(on_part)

    @cached_property
    def _targets(self) -> Parts[Block]:
        bare = [part.without_features() for part in self.parts]
        return Local([piece for part in bare for piece in part.split()], not self.storage.gpu)

    def collect(self, choose: Stage | None = None) -> Block:
        """The few rows that `choose` keeps of each block, as one block in host memory."""
        if self.small and not choose and not self.storage.gpu:
            return Block.stack(self._pieces.items)
        if self.local and not choose:  # an array that needs no preparing is then not copied
            return Block.stack([self._prepare(part).moved() for part in self.parts])
        return Block.stack(self.reduce(lambda b: [(choose(b) if choose else b).moved()]))

    def sample(self, size: int, seed: int) -> Rows:
        """About `size` of the stored rows, in memory: one from each of as many equal runs."""
        if size >= self.stored:
            return self if self.local else Rows.of(self.collect())
        run = self.stored / size
        chosen = ((np.arange(size) + np.random.default_rng(seed).random(size)) * run).astype(int)
        chosen = chosen[np.diff(chosen, prepend=-1) > 0]
        starts = np.cumsum([0, *self.storage.lengths])
        cuts = np.searchsorted(chosen, starts)
        picks = [chosen[a:b] - start for a, b, start in zip(cuts, cuts[1:], starts, strict=False)]
        if self.local and len(picks) == 1:
            (part,) = self.parts
            groups = np.array_split(picks[0], -(-size // part.best_length))
            taken = Local(groups, not self.storage.gpu).map(partial(self._fetch, part))
            return Rows.of(*taken)
        blocks = self.parts.map(Block.take, picks).gather(self._prepare)
        self._sampled = Rows.of(Block.stack(blocks))
        return self._sampled

    def preview(self) -> Rows:
        """A few thousand rows. Where fetching them takes a while, from the last sample."""
        return (self._sampled or self).sample(PREVIEW_ROWS, 0)

    def scan(self, batch: int, rng: np.random.Generator | None) -> Iterator[Block]:
        """Blocks that hold whole batches, but for the last; shuffled when there is an `rng`."""
        rest: list[Block] = []
        for block in self._in_turn(batch, rng):
            block = Block.stack([*rest, block])
            whole = len(block) // batch * batch
            rest = [block.take(slice(whole, None))] if whole < len(block) else []
            if whole:
                yield block.take(slice(whole)) if rest else block
        yield from rest

    def _in_turn(self, batch: int, rng: np.random.Generator | None) -> Iterator[Block]:
        parts = self.parts
        if rng and isinstance(parts, Spilled):
            parts = Spilled([parts.loaders[i] for i in rng.permutation(len(parts.loaders))])
        for part in [self._whole] if rng and self.local else parts:
            order = rng.permutation(len(part)) if rng else None
            step = max(part.best_length // batch, 1) * batch

            runs = [slice(start, start + step) for start in range(0, len(part), step)]
            picks = runs if order is None else [order[run] for run in runs]
            # Gathering shuffled rows is as slow as stepping through them, so it runs ahead.
            each = threads.imap if rng and len(runs) > 1 and not self.storage.gpu else map
            yield from each(partial(self._fetch, part), picks)

    def _fetch(self, part: Block, rows: slice | Array) -> Block:
        return self._prepare(part.take(rows))

    @cached_property
    def _whole(self) -> Block:
        parts = list(self.parts)
        return parts[0] if len(parts) == 1 else Block.stack([part.ready() for part in parts])


def blas_for(rows: Rows) -> AbstractContextManager[None]:
    """Holds BLAS at one thread, unless the rows are too few for it to start another."""
    tiny = rows.stored * (rows.storage.width + 1) ** 2 < 100_000
    return nullcontext() if tiny else threads.serial_blas
