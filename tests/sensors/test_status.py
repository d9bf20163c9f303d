from rasod_ros.sensors.status import DiagnosticLevel, DiagnosticsRateLimiter, Status

OK_STATUSES = {"rgb": Status(DiagnosticLevel.OK, "healthy")}
ERROR_STATUSES = {"rgb": Status(DiagnosticLevel.ERROR, "stopped")}


def test_rate_limiter_publishes_at_1_hz_without_drift():
    limiter = DiagnosticsRateLimiter()
    poll_times = [index * 0.3 for index in range(335)]
    assert sum(limiter.should_publish(OK_STATUSES, seconds) for seconds in poll_times) == 101


def test_rate_limiter_publishes_level_change_immediately():
    limiter = DiagnosticsRateLimiter()
    assert limiter.should_publish(OK_STATUSES, 0.0)
    assert limiter.should_publish(ERROR_STATUSES, 0.1)
    assert not limiter.should_publish(ERROR_STATUSES, 0.2)
    assert limiter.should_publish(ERROR_STATUSES, 1.0)


def test_rate_limiter_does_not_burst_after_a_pause():
    limiter = DiagnosticsRateLimiter()
    decisions = [limiter.should_publish(OK_STATUSES, seconds) for seconds in (0, 10, 10.1)]
    assert decisions == [True, True, False]
