"""The HTML report, as rendered by Chromium."""

import copy
import html
import json
import os
import re
import shutil
import subprocess

import pytest

from rasod_ros.data.conditions import parse_conditions
from rasod_ros.data.factory import open_source
from rasod_ros.evaluation.metrics import FrameScorer
from rasod_ros.evaluation.model_evaluation import evaluate_models
from rasod_ros.evaluation.report.html import render_html_report
from tests.helpers.bags import RGB_TOPIC, make_scene_messages, write_bag

SOURCE_NAME = '<img src=x onerror="document.title=1">&amp;'
TOPIC_NAME = "/rgb/<script>document.title=1</script>"
MODEL_NAME = "new <b>model</b>"
# The report's content security policy forbids scripts, so a parent page inspects it.
INSPECTOR_HTML = """<iframe src="report.html" width="1200" height="900" onload="
  const page = this.contentDocument, selectAll = query => [...page.querySelectorAll(query)];
  const plot = selectAll('details')[1].querySelector('svg.thermal .grid').getBoundingClientRect();
  const toFraction = x => (x - plot.left) / plot.width;
  document.body.textContent = JSON.stringify({
    title: page.title,
    text: page.body.innerText,
    script_count: selectAll('script').length,
    request_count: this.contentWindow.performance.getEntriesByType('resource').length,
    url_schemes: selectAll('[src], [href]').map(e => (e.src || e.href).slice(0, 5)),
    image_widths: selectAll('img').map(e => e.naturalWidth),
    captions: selectAll('.lowest-score .example:first-of-type figcaption').map(e => e.textContent),
    headings: selectAll('h3').map(e => e.textContent),
    findings: selectAll('.findings p').map(e => e.textContent),
    track_captions: selectAll('.tracks figcaption').map(e => e.textContent),
    target_widths: selectAll('svg.targets rect.target0').map(e => e.getBBox().width),
    settings: selectAll('.settings tr').map(e => e.innerText),
    example_width: selectAll('.example img')[0].width,
    lines: selectAll('svg.rgb path').map(e => [e.getBBox().width, getComputedStyle(e).stroke]),
    bands: selectAll('svg.thermal rect').map(e => e.getBoundingClientRect())
      .map(box => [toFraction(box.left), toFraction(box.right)]),
    overflow_pixels: page.documentElement.scrollWidth - page.documentElement.clientWidth,
  })"></iframe>"""


def render_two_model_report(directory, detector_pool):
    messages = [
        (TOPIC_NAME if topic == RGB_TOPIC else topic, log_seconds, message)
        for topic, log_seconds, message in make_scene_messages(
            21, rate_hz=10, mask_indices=(1, 2, 19)
        )
    ]
    source = open_source(write_bag(directory / "run", messages), name=SOURCE_NAME)
    second_pool = copy.copy(detector_pool)
    second_pool.model_name = MODEL_NAME
    conditions = parse_conditions(["no-thermal@0.55-1.45"], source.cameras)
    evaluations = evaluate_models(
        source, [detector_pool, second_pool], conditions, FrameScorer(), include_examples=True
    )
    return render_html_report(evaluations, "a protocol", {"<i>bad": "it is <empty>"})


@pytest.fixture(scope="module")
def rendered_page(tmp_path_factory, detector_pool):
    """Return the properties of the report that `INSPECTOR_HTML` extracts."""
    browser_path = shutil.which("chromium") or shutil.which("chromium-browser")
    if browser_path is None:
        pytest.skip("needs chromium on PATH")
    directory = tmp_path_factory.mktemp("report")
    (directory / "report.html").write_text(render_two_model_report(directory, detector_pool))
    (directory / "inspector.html").write_text(INSPECTOR_HTML)
    flags = [
        *("--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"),
        *("--disable-background-networking", "--disable-component-update"),
        *("--host-resolver-rules=MAP * ~NOTFOUND", "--allow-file-access-from-files"),
        *([f"--user-data-dir={directory / 'profile'}"] + ["--no-sandbox"] * (os.geteuid() == 0)),
    ]
    command = [browser_path, *flags, "--dump-dom", (directory / "inspector.html").as_uri()]
    dom = subprocess.run(command, capture_output=True, text=True, timeout=180, check=True).stdout
    return json.loads(html.unescape(re.search("<body>(.*)</body>", dom, re.DOTALL)[1]))


def test_report_is_self_contained_and_all_images_decode(rendered_page):
    assert (rendered_page["request_count"], rendered_page["script_count"]) == (0, 0)
    assert set(rendered_page["url_schemes"]) == {"data:"}
    assert len(rendered_page["image_widths"]) > 50
    assert set(rendered_page["image_widths"]) == {160}
    assert rendered_page["overflow_pixels"] == 0


def test_markup_in_names_is_escaped(rendered_page):
    for name in (SOURCE_NAME, TOPIC_NAME, MODEL_NAME, "<i>bad", "it is <empty>"):
        assert name in rendered_page["text"]
    assert SOURCE_NAME in rendered_page["title"]


def test_outage_band_covers_the_outage_interval(rendered_page):
    assert rendered_page["bands"] == [pytest.approx([0.25, 0.75], abs=0.01)]


def test_each_model_has_a_chart_line_and_thumbnails(rendered_page):
    (first_width, first_color), (second_width, second_color) = rendered_page["lines"][:2]
    assert first_width == second_width > 990
    assert first_color != second_color
    assert rendered_page["captions"][:5] == [
        *("RGB", "thermal", "mask"),
        *("saliency: default", f"saliency: {MODEL_NAME}"),
    ]
    expected_headings = {"Most uncertain frames", "Where the models differ most"}
    assert expected_headings < set(rendered_page["headings"])


def test_report_states_findings_tracks_and_settings(rendered_page):
    *_, outage_findings = rendered_page["findings"]
    assert re.match(r"Found \d+ tracks?, at most", outage_findings)
    assert "thermal camera has 1 outage; the longest is from 0.5 to 1.5 s" in outage_findings
    assert re.fullmatch(r"#\d+ 0\.\d to \d\.\d s", rendered_page["track_captions"][0])
    assert max(rendered_page["target_widths"]) > 100
    assert "input_size\t64\t64" in rendered_page["settings"]
    assert rendered_page["example_width"] >= 480
