from dispatch.results.metric_formatting import format_change, format_clock_time


def test_format_change_shows_rate_in_percentage_points():
    assert format_change("cancel_rate", 0.006, 0.005, 0.007) == "+0.60 points [+0.50, +0.70]"


def test_format_clock_time_shows_minutes_and_wraps_after_midnight():
    assert format_clock_time(8 + 1 / 6) == "08:10"
    assert format_clock_time(25.5) == "01:30"
