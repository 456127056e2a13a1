"""Which answers go to a judge: those that the probe is least sure of, up to a share of all."""

import heapq
import math
import threading
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Literal

from ..errors import FeatureGapError

Turn = Literal["sure", "ask", "over_cap"]

#: The `detail` of an unfinished answer that the judge would be asked about, were it whole.
AWAITS_JUDGE = "the probe is unsure, and the judge sees only whole answers"

_RECENT = 500  # answers that set the band
_SAVED_FOR = 100  # answers whose unused calls may be spent later
_RESERVE = 3  # calls that the band's edge leaves for its middle
_WIDENING = 0.5  # of the band, when the most calls are saved; without it, chance leaves a fifth of a small share unused
_ROUNDING = 1e-9

is_unfinished = ContextVar("featuregap_unfinished", default=False)


@contextmanager
def unfinished() -> Iterator[None]:
    """For scores of an answer that is still being written. They cost no call, and do not move the band."""
    token = is_unfinished.set(True)
    try:
        yield
    finally:
        is_unfinished.reset(token)


def sent_to_judge(uncertainties: Iterable[float], threshold: float, share: float) -> list[int]:
    """Return the indices of the answers that a judge would get, at most `share` of all, the least sure first."""
    doubts = [_doubt(uncertainty, threshold) for uncertainty in uncertainties]
    count = math.floor(share * len(doubts) + _ROUNDING)
    return heapq.nlargest(count, range(len(doubts)), key=doubts.__getitem__)


def check_share(share: float) -> None:
    if not (isinstance(share, int | float) and 0 <= share <= 1):
        raise FeatureGapError(f"the judge's share must be from 0 to 1, such as 0.2 for a fifth, not {share!r}")


class Band:
    """`sent_to_judge` over the latest answers, with a budget. Each answer earns `share` of a call, and none is owed."""

    def __init__(self, share: float) -> None:
        check_share(share)
        self.share = share
        self._recent: deque[float] = deque(maxlen=_RECENT - 1)
        self._calls = 0.0
        self._most_calls = 1 + _RESERVE + share * _SAVED_FOR
        self._lock = threading.Lock()

    def take(self, uncertainty: float, threshold: float) -> Turn:
        """Count an answer, and return its turn. `ask` spends a call."""
        with self._lock:
            turn = self._turn(uncertainty, threshold)
            self._recent.append(uncertainty)
            self._calls = min(self._calls + self.share, self._most_calls)
            if turn == "ask":
                self._calls -= 1
            return turn

    def peek(self, uncertainty: float, threshold: float) -> Turn:
        """Return the turn that `take` would give, and count nothing."""
        with self._lock:
            return self._turn(uncertainty, threshold)

    def _turn(self, uncertainty: float, threshold: float) -> Turn:
        width = self.share * (1 + _WIDENING * self._calls / self._most_calls)
        sent = sent_to_judge([uncertainty, *self._recent], threshold, min(width, 1))
        if self.share and not sent:
            return "over_cap"  # the first answers have not yet earned a call
        if 0 not in sent:
            return "sure"
        reserve = _RESERVE * (1 - self.share) * sent.index(0) / len(sent)
        return "ask" if self._calls + self.share + _ROUNDING >= 1 + reserve else "over_cap"


def _doubt(uncertainty: float, threshold: float) -> float:
    """Return the expected cost of the probe's verdict: 1 at the threshold, and 0 at either certainty.

    A threshold says how a wrong answer that passes weighs against a right one that is withheld.
    """
    if uncertainty < threshold:
        return uncertainty / threshold
    return (1 - uncertainty) / max(1 - threshold, _ROUNDING)
