import queue
import threading

import pytest

from rasod_ros.errors import BackendError
from rasod_ros.parameters import Parameters
from rasod_ros.pipeline.worker import DropReason, InferenceWorker, LatestPairBuffer
from rasod_ros.sensors.status import DiagnosticLevel


def test_buffer_keeps_the_latest_pair_and_counts_superseded_ones():
    buffer = LatestPairBuffer(Parameters())
    for index in range(100):
        buffer.put_pair(index, index / 1000)
    assert buffer.pop_pair(0.1) == (99, 0.099)
    assert buffer.pop_pair(0.1) is None
    assert buffer.drop_counts[DropReason.SUPERSEDED] == 99


def test_pair_older_than_max_age_is_dropped():
    buffer = LatestPairBuffer(Parameters(max_age=0.2))
    buffer.put_pair("pair", 1.0)
    assert buffer.pop_pair(1.21) is None
    assert buffer.drop_counts[DropReason.TOO_OLD] == 1


@pytest.mark.parametrize(
    ("max_rate", "expected_count"), [(0, 300), (30, 300), (20, 200), (7, 70), (0.5, 5)]
)
def test_rate_limit_tolerates_jitter(max_rate, expected_count):
    buffer, accepted_count = LatestPairBuffer(Parameters(max_rate=max_rate)), 0
    for index in range(300):
        now_seconds = 100 + index / 30 + 0.003 * (index % 2)
        buffer.put_pair(index, now_seconds)
        accepted_count += buffer.pop_pair(now_seconds) is not None
    assert accepted_count == pytest.approx(expected_count, abs=1)


def test_increased_max_rate_applies_immediately():
    buffer = LatestPairBuffer(Parameters(max_rate=0.001))
    buffer.put_pair("first", 5000.0)
    buffer.parameters = Parameters(max_rate=10)
    buffer.put_pair("second", 5000.1)
    buffer.put_pair("third", 5000.25)
    assert buffer.pop_pair(5000.25).pair == "third"


def test_busy_worker_processes_only_the_latest_pair_next():
    processed_pairs, unblock_event = queue.Queue(), threading.Event()
    worker = InferenceWorker(
        Parameters(max_age=60), lambda pair: (processed_pairs.put(pair), unblock_event.wait())
    )
    worker.submit(0)
    assert processed_pairs.get(timeout=30) == 0
    for index in range(1, 10):
        worker.submit(index)
    unblock_event.set()
    assert processed_pairs.get(timeout=30) == 9
    worker.stop(30)
    values = worker.get_status().values
    assert (values["answered"], values["dropped"], values["dropped, superseded"]) == (2, 8, 8)


def test_exception_sets_error_status_and_worker_continues():
    processed_pairs = queue.Queue()

    def process_pair(pair):
        processed_pairs.put(pair)
        raise BackendError(f"no result for {pair}")

    worker = InferenceWorker(Parameters(max_age=60), process_pair)
    for pair in ("first", "second"):
        worker.submit(pair)
        assert processed_pairs.get(timeout=30) == pair
    worker.stop(30)
    status = worker.get_status()
    assert (status.level, status.values["failed"]) == (DiagnosticLevel.ERROR, 2)
    assert "no result for second" in status.message


def test_blocked_call_sets_error_status_and_stop_times_out(monkeypatch):
    monkeypatch.setattr("rasod_ros.pipeline.worker._INFERENCE_TIMEOUT_SECONDS", 0.0)
    started_event, unblock_event = threading.Event(), threading.Event()
    worker = InferenceWorker(
        Parameters(max_age=60), lambda _: (started_event.set(), unblock_event.wait())
    )
    worker.submit("pair")
    assert started_event.wait(30)
    worker.stop(0.01)
    status = worker.get_status()
    unblock_event.set()
    assert status.level == DiagnosticLevel.ERROR
    assert "does not return" in status.message
