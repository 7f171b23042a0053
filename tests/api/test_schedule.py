import math
from datetime import datetime

import pytest

from moksu.api.errors import InputError
from moksu.api.schedule import Window, parse_schedule, parse_time_zone


def at(text):
    return datetime.fromisoformat(f"{text}+00:00").timestamp()


def window(schedule, hours, zone="UTC"):
    return Window(parse_schedule(schedule), hours * 3600, parse_time_zone(zone))


@pytest.mark.parametrize("days", ["sat-sun", "SAT-SUN", "sat,sun", "6-0", "6-7", "0,6"])
def test_a_weekend_is_saturday_and_sunday_however_it_is_written(days):
    """Karpenter issue 1866. The 5th is a Monday."""
    weekend = window(f"0 0 * * {days}", 24)
    assert [day for day in range(5, 12) if weekend.is_open(at(f"2026-01-{day:02}T12:00"))] == [10, 11]
    assert weekend.next_change(at("2026-01-10T12:00")) == at("2026-01-12T00:00")


def test_a_window_includes_its_start_and_not_its_end():
    daily, midnight = window("@daily", 1), at("2026-01-05T00:00")
    assert [daily.is_open(midnight + seconds) for seconds in (-1, 0, 3599, 3600)] == [
        False,
        True,
        True,
        False,
    ]
    assert daily.next_change(midnight + 3600) == midnight + 86400


def test_a_time_zone_follows_daylight_saving():
    nine = window("0 9 * * *", 1, "Europe/Berlin")
    assert nine.next_change(at("2026-03-28T00:00")) == at("2026-03-28T08:00")
    assert nine.next_change(at("2026-03-29T00:00")) == at("2026-03-29T07:00")


@pytest.mark.parametrize("day", ["2026-03-29", "2026-10-25"])
def test_a_window_in_the_hour_that_clocks_change_opens_once_for_its_whole_length(day):
    night = window("30 2 * * *", 1, "Europe/Berlin")
    minutes = [minute for minute in range(-120, 300) if night.is_open(at(f"{day}T00:00") + 60 * minute)]
    assert minutes == list(range(minutes[0], minutes[0] + 60))


def test_windows_that_always_overlap_never_close():
    assert window("* * * * *", 1).next_change(at("2026-01-05T00:00")) == float("inf")


@pytest.mark.parametrize("text", ["", "0 9 * *", "0 25 * * *", "0 0 * * funday", "@sometimes", "0 0 0 * * *"])
def test_an_unreadable_schedule_is_refused_by_name(text):
    with pytest.raises(InputError, match="is not a schedule") as raised:
        parse_schedule(text)
    assert repr(text) in str(raised.value)


@pytest.mark.parametrize("text", ["", "Mars/Olympus", "Europe", "../etc/passwd", "+02:00", "a\0b"])
def test_an_unreadable_zone_is_refused(text):
    with pytest.raises(InputError, match="is not a time zone"):
        parse_time_zone(text)


def test_a_window_that_outlasts_the_calendar_never_closes():
    assert Window("0 * * * *", 2562047 * 3600).next_change(1_790_000_000) == math.inf
