"""When a courier may send: after a failure, and within a plan of so many bytes a day."""

from random import Random

_FIRST_RETRY_S, _LAST_RETRY_S = 0.5, 300.0
_ALERT_RESERVE = 0.03  # of a day's plan: how far alerts may run ahead of it
_SAVINGS = 0.005  # and how much of it may be saved up, so that waiting for a window wastes none


class Backoff:
    """Each wait is drawn at random, so that a fleet does not come back all at once."""

    def __init__(self, random: Random) -> None:
        self._random = random
        self.until_s = 0.0
        self.failures = 0

    def fail(self, now: float, least_s: float) -> None:
        longest = min(_FIRST_RETRY_S * 1.5 ** min(self.failures, 99), _LAST_RETRY_S)
        self.until_s, self.failures = (
            now + max(least_s, longest * self._random.uniform(0.5, 1)),
            self.failures + 1,
        )

    def succeed(self) -> None:
        self.until_s, self.failures = 0.0, 0


class Budget:
    """Whatever is sent is a debt, which time pays off. Summaries wait until theirs is paid.

    Alerts run up a debt of their own, so they need not wait for that, and neither can starve the other.
    With no plan, nothing is ever owed.
    """

    def __init__(self, daily_bytes: int | None, debts: tuple[float, float], now: float) -> None:
        self._daily_bytes = daily_bytes or 0
        self.debts = debts if daily_bytes else (0.0, 0.0)
        self._paid_s = now
        self._turn_s = 0.0  # how long the last turn takes to pay off

    @property
    def allows_summaries(self) -> bool:
        return self.debts[0] <= 0

    @property
    def allows_alerts(self) -> bool:
        return self.debts[1] <= _ALERT_RESERVE * self._daily_bytes

    @property
    def merge_within_s(self) -> float | None:
        """How much of the backlog one turn takes in: enough to catch up, and not so much as to blur a week."""
        return max(3600.0, 4 * self._turn_s) if self._daily_bytes else None

    def pay(self, now: float) -> None:
        income, self._paid_s = (now - self._paid_s) * self._daily_bytes / 86400, now
        summaries, alerts = self.debts
        for_alerts = min(alerts, max(income / 2, income - summaries))
        self.debts = (
            max(summaries - (income - for_alerts), -_SAVINGS * self._daily_bytes),
            alerts - for_alerts,
        )

    def charge(self, spent: int, for_alerts: bool = False) -> None:
        if self._daily_bytes:
            self.debts = self.debts[0] + spent * (not for_alerts), self.debts[1] + spent * for_alerts

    def end_turn(self) -> None:
        self._turn_s = self.debts[0] * 86400 / (self._daily_bytes or 1)
