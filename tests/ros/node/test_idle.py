"""Without a subscriber the node skips most inferences, and its diagnostics stay true."""

from tests.ros.harness import DiagnosticLevel, Image, NodeHarness


def test_idle_node_reports_faults_and_resumes_with_a_subscriber(start_harness, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(NodeHarness, "subscribe", lambda *_: None)
        harness = start_harness(native_input_size=True, check_alignment=False, max_rate=10)

    def get_count(key):
        return int(harness.get_status_value("inference", key) or 0)

    harness.wait_until(
        lambda: get_count("skipped, no subscriber") > 5 * get_count("answered") > 0,
        "most pairs to be skipped",
    )
    harness.set_faults(rgb="noise")
    harness.wait_for_status("rgb", DiagnosticLevel.WARN, "unreliable")
    harness.set_faults()
    harness.wait_for_status("rgb", DiagnosticLevel.OK)
    harness.subscribe("saliency", Image)
    harness.wait_for_message()
    harness.wait_until(lambda: get_count("dropped, rate limit") > 3, "max_rate to apply")
    skip_count, output_count = get_count("skipped, no subscriber"), get_count("answered")
    harness.wait_until(lambda: get_count("answered") >= output_count + 5, "more outputs")
    assert get_count("skipped, no subscriber") == skip_count
