"""Times slopewise and its peers in one run, on the same data.

Each peer is tried with one and two BLAS threads, and along its ladder of tolerances until it comes
within 1e-6 of the best objective. The fastest that does is then timed in turn with slopewise.
"""

import statistics
import time
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from threadpoolctl import threadpool_limits

CLOSE = 1e-6
#: A peer that takes more seconds than this is not tried again with one BLAS thread.
SLOW = 5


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
            if isinstance(result, Timed):  # which has made its own repeats
                return result.seconds, result.result
        return (time.perf_counter() - began) / calls, result


class Entrant(NamedTuple):
    seconds: float
    name: str
    call: Callable
    threads: int | None
    objective: float


def _entrants(contest, best):
    fastest = float("inf")
    for name, ladder in contest.peers.items():
        for call in ladder:
            seconds, result = timed(call)
            if seconds > 10 * fastest + 1:
                break
            value = contest.objective(result) if contest.objective else 0.0
            if value <= best + CLOSE * abs(best):
                for threads in (1, 2) if seconds < SLOW else (None,):
                    again = timed(call, contest.calls, threads)[0] if threads else seconds
                    fastest = min(fastest, again)
                    yield Entrant(again, name, call, threads, value)
                break
            if seconds > 2 * fastest:  # a tighter tolerance would only be slower
                break


def fastest_peer(contest):
    """None if no peer comes close to slopewise's objective."""
    result = timed(contest.ours)[1]
    best = contest.objective(result) if contest.objective else 0.0
    entrants = list(_entrants(contest, best))
    if any(best > one.objective + 1e-8 * abs(one.objective) for one in entrants):
        raise AssertionError("A peer found a lower objective than slopewise.")
    return min(entrants, key=lambda one: one.seconds, default=None)


def in_turn(calls, repeats, each=1):
    """The median time of each (call, BLAS threads), in turn so that all meet the same noise."""
    times = [[] for _ in calls]
    for _ in range(repeats):
        time.sleep(0.15)  # BLAS threads spin for a while after a call, on the cores of the next
        for taken, (call, threads) in zip(times, calls, strict=True):
            if each > 1:  # after a pause, or another's calls, a short call starts out slowly
                timed(call, each, threads)
            taken.append(timed(call, each, threads)[0])
    return [statistics.median(taken) for taken in times]


def run(contest, repeats=7):
    """Our median time, the fastest peer's name and median time, and the extras."""
    peer = fastest_peer(contest)
    calls = [(contest.ours, None), (peer.call, peer.threads)]
    ours, theirs = in_turn(calls, repeats if peer.seconds < 3 else 3, contest.calls)
    extras = in_turn([(extra, None) for extra in contest.extras.values()], 3, contest.calls)
    return ours, peer.name, theirs, dict(zip(contest.extras, extras, strict=True))


def beside(calls, peer, each):
    """The times of the calls and last of the peer. A slow peer is not run again."""
    if peer and peer.seconds < 1:
        return in_turn([*calls, (peer.call, peer.threads)], 3, each)
    return [*in_turn(calls, 1, each), peer.seconds if peer else float("nan")]
