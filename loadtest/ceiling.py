"""Searches for the highest live rate that holds its latency."""

from collections.abc import Callable

from loadtest.results import Result
from speculapro.base.errors import UserError
from speculapro.cli.output import note

_CLOSE_ENOUGH = 1.15
_MOST_TRIES = 10


def highest_rate(measure: Callable[[int], Result], rate: int, p99_ms: int) -> Result:
    """Doubles the rate until it is too much, and then halves the gap. A failed check ends the search."""
    best, held, missed = None, 0, 0
    for _ in range(_MOST_TRIES):
        result = measure(rate)
        note(f"ceiling: p99 is {result.p99_ms:,.0f} ms at {rate:,} a second")
        if not result.correct:
            return result
        if (result.p99_ms or 0) <= p99_ms:
            best, held = result, rate
        else:
            missed = rate
        if 0 < missed <= held * _CLOSE_ENOUGH or not (rate := (held + missed) // 2 if missed else 2 * rate):
            break
    if best is None:
        raise UserError(f"ceiling: no rate holds a p99 of {p99_ms} ms; raise --p99-ms or lower --linger-ms")
    return best
