"""Times slopewise and its peers in one run, on the same data.

Each peer is tried with one and two BLAS threads, and along its ladder of tolerances until it comes
within 1e-6 of the best objective. The fastest that does is then timed in turn with slopewise.
"""

import statistics
import time
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from threadpoolctl import threadpool_limits

CLOSE = 1e-6


@dataclass
class Contest:
    ours: Callable
    #: For each peer, its settings from the loosest to the tightest.
    peers: dict[str, Sequence[Callable]]
    #: Of what a call returns, computed independently. None where all do the same fixed work.
    objective: Callable | None = None
    #: Other times to show beside ours, such as with standard errors.
    extras: dict[str, Callable] = field(default_factory=dict)
    calls: int = 1


class Timed:
    """A result with its own time, for a peer that runs in another process."""

    def __init__(self, result, seconds):
        self.result, self.seconds = result, seconds


def timed(call, calls=1, threads=None):
    with warnings.catch_warnings(), threadpool_limits(threads, "blas"):
        warnings.simplefilter("ignore")
        began = time.perf_counter()
        for _ in range(calls):
            result = call()
        seconds = (time.perf_counter() - began) / calls
    return (result.seconds, result.result) if isinstance(result, Timed) else (seconds, result)


def _entrants(contest, best):
    fastest = float("inf")
    for name, ladder in contest.peers.items():
        for call in ladder:
            seconds, result = timed(call)
            value = contest.objective(result) if contest.objective else 0.0
            if value <= best + CLOSE * abs(best):
                for threads in (1, 2):
                    again = timed(call, contest.calls, threads)[0] if seconds < 5 else seconds
                    fastest = min(fastest, again)
                    yield again, name, call, threads if seconds < 5 else None, value
                break
            if seconds > 2 * fastest:  # a tighter tolerance would only be slower
                break


def run(contest, repeats=5):
    """Our median time, the fastest peer's name and median time, and the extras."""
    result = timed(contest.ours)[1]
    best = contest.objective(result) if contest.objective else 0.0
    entrants = sorted(_entrants(contest, best), key=lambda entry: entry[0])
    if any(best > value + 1e-8 * abs(value) for *_, value in entrants):
        raise AssertionError("A peer found a lower objective than slopewise.")
    if not entrants:
        return timed(contest.ours, contest.calls)[0], "no peer", float("nan"), {}
    seconds, name, call, threads, _ = entrants[0]
    ours, theirs = [], []
    for _ in range(repeats if seconds < 3 else 3):
        time.sleep(0.15)  # BLAS threads spin for a while after a call, on the cores of the next
        ours.append(timed(contest.ours, contest.calls)[0])
        theirs.append(timed(call, contest.calls, threads)[0])
    extras = {
        label: statistics.median(timed(extra, contest.calls)[0] for _ in range(3))
        for label, extra in contest.extras.items()
    }
    return statistics.median(ours), name, statistics.median(theirs), extras
