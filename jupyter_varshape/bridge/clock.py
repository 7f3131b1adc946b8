"""Adding up spans of time that may nest, or overlap on several threads."""

_SPANS_KEPT = 1000


class Clock:
    """Counts each moment once, so its total never exceeds the time that passed. Its owner holds the lock."""

    def __init__(self, since: float = float("-inf")) -> None:
        self._since = since
        self._counted: list[tuple[float, float]] = []  # in order, and apart

    def uncounted(self, start: float, end: float) -> float:
        """The seconds between these times that no earlier span has covered."""
        start, covered, later = max(start, self._since), 0.0, []
        if end <= start:
            return 0.0
        while self._counted and self._counted[-1][1] > start:
            first, last = span = self._counted.pop()
            if first >= end:
                later.append(span)
            else:
                start, end, covered = min(start, first), max(end, last), covered + last - first
        self._counted += [(start, end), *reversed(later)]
        if len(self._counted) > _SPANS_KEPT:
            _, self._since = self._counted.pop(0)
        return max(0.0, end - start - covered)
