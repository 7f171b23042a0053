"""Cron schedules, and the recurring windows that budgets make of them."""

import math
import re
from dataclasses import dataclass
from datetime import UTC, datetime, tzinfo
from functools import lru_cache
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from cronsim import CronSim, CronSimError

from moksu.api.errors import InputError

_MACROS = {
    "@annually": "0 0 1 1 *",
    "@yearly": "0 0 1 1 *",
    "@monthly": "0 0 1 * *",
    "@weekly": "0 0 * * 0",
    "@daily": "0 0 * * *",
    "@midnight": "0 0 * * *",
    "@hourly": "0 * * * *",
}
_DAYS = ("sun", "mon", "tue", "wed", "thu", "fri", "sat")
_DAY_RANGE = re.compile(r"([a-z]{3}|[0-7])-([a-z]{3}|[0-7])")
_MAX_LENGTH = 256
# A window that is still open after this many overlapping starts, or this long, is taken never to close.
_MAX_OVERLAPS = 64
_HORIZON_SECONDS = 50 * 365 * 86400
_CLOCK_CHANGE_SECONDS = 3600


@lru_cache(maxsize=1024)
def parse_schedule(text: str) -> str:
    """The schedule as five plain cron fields. A range of days may wrap, as `sat-sun` does."""
    lowered = text.strip().lower()
    fields = _MACROS.get(lowered, lowered).replace("?", "*").split()
    if len(fields) != 5 or len(text) > _MAX_LENGTH:
        raise InputError(
            f"{text[:64]!r} is not a schedule: write five cron fields, like '0 9 * * mon-fri', or @daily"
        )
    schedule = " ".join([*fields[:4], ",".join(map(_unwrapped, fields[4].split(",")))])
    try:
        CronSim(schedule, datetime(2000, 1, 1, tzinfo=UTC))
    except (CronSimError, ValueError) as error:
        raise InputError(f"{text!r} is not a schedule: {str(error).lower()}") from None
    # With a step over `*` in one day field and a value in the other, Karpenter's cron takes either day.
    return " ".join(
        f"{span}{field[1:]}" if span and field.startswith("*/") else field
        for field, span in zip(schedule.split(), ("", "", "1-31", "", "0-6"), strict=True)
    )


def parse_time_zone(text: str) -> tzinfo:
    try:
        return ZoneInfo(text.strip())
    except (ZoneInfoNotFoundError, ValueError, OSError):
        raise InputError(f"{text[:64]!r} is not a time zone: write it like Europe/Berlin or UTC") from None


def _unwrapped(term: str) -> str:
    match = _DAY_RANGE.fullmatch(term)
    if match is None or not all(day.isdigit() or day in _DAYS for day in match.groups()):
        return term
    first, last = (int(day) if day.isdigit() else _DAYS.index(day) for day in match.groups())
    return term if first <= last else f"{first}-7,0-{last}"


@dataclass(frozen=True)
class Window:
    """Open for `seconds` each time that the schedule fires."""

    schedule: str
    """From `parse_schedule`."""
    seconds: float
    zone: tzinfo = UTC

    def is_open(self, now: float) -> bool:
        return now < self._last_start(now) + self.seconds

    def next_change(self, now: float) -> float:
        """When it next opens or closes; infinite if it never does."""
        if not self.is_open(now):
            return _next_start(self.schedule, self.zone, _minute(now))
        end = now
        for _ in range(_MAX_OVERLAPS):
            end = self._last_start(end) + self.seconds
            if end > now + _HORIZON_SECONDS:
                break
            if not self.is_open(end):
                return end
        return math.inf

    def _last_start(self, now: float) -> float:
        return _last_start(self.schedule, self.zone, _minute(now))


def _minute(moment: float) -> int:
    return int(moment // 60 * 60)


@lru_cache(maxsize=4096)
def _last_start(schedule: str, zone: tzinfo, minute: int) -> float:
    # In the hour that clocks repeat, a start that has passed can read later on the wall clock than now.
    starts = CronSim(schedule, datetime.fromtimestamp(minute + _CLOCK_CHANGE_SECONDS + 1, zone), reverse=True)
    return next((start.timestamp() for start in starts if start.timestamp() <= minute), -math.inf)


@lru_cache(maxsize=4096)
def _next_start(schedule: str, zone: tzinfo, minute: int) -> float:
    starts = CronSim(schedule, datetime.fromtimestamp(minute, zone))
    return next((start.timestamp() for start in starts if start.timestamp() > minute), math.inf)
