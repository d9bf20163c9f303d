"""The HTML report: one self-contained page without scripts or external resources."""

import base64
from collections.abc import Mapping, Sequence
from itertools import zip_longest
from pathlib import Path

import jinja2

from rasod_ros.evaluation.report.charts import (
    CHART_HEIGHT,
    CHART_WIDTH,
    build_charts,
    build_track_chart,
)
from rasod_ros.evaluation.report.findings import describe_findings
from rasod_ros.evaluation.report.summary import collect_results
from rasod_ros.evaluation.report.tables import build_tables
from rasod_ros.evaluation.results import Evaluation, GalleryCategory

# The section title, and the label of the selection criterion.
_GALLERY_LABELS = {
    GalleryCategory.LOWEST_SCORE: ("Worst frames", "S-measure"),
    GalleryCategory.HIGHEST_UNCERTAINTY: ("Most uncertain frames", "mean uncertainty"),
    GalleryCategory.HIGHEST_DISAGREEMENT: ("Where the models differ most", "difference"),
    GalleryCategory.UNIFORM_SAMPLE: ("Frames from start to end", ""),
}


def render_html_report(
    evaluations: Sequence[Evaluation], protocol: str, failures: Mapping[str, str]
) -> str:
    """Return the page with the findings, tables, tracks, charts and images of `evaluations`.

    `protocol` and `failures` are as for `build_tables`. All text is HTML-escaped.
    """
    environment = jinja2.Environment(
        autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    environment.filters["base64"] = lambda data: base64.b64encode(data).decode()
    template_text = Path(__file__).with_name("report.html").read_text(encoding="utf-8")
    results = collect_results(evaluations)
    return environment.from_string(template_text).render(
        source_names=list(dict.fromkeys([*(result.source_name for result in results), *failures])),
        failures=failures,
        findings=[
            (result, describe_findings(result, history))
            for evaluation in evaluations
            for result, history in zip_longest(evaluation.results, evaluation.track_histories)
        ],
        build_track_chart=build_track_chart,
        tables=build_tables(results, protocol, failures),
        sections=[
            (evaluation, build_charts(evaluation))
            for evaluation in evaluations
            if evaluation.settings
        ],
        gallery_labels=_GALLERY_LABELS,
        chart_width=CHART_WIDTH,
        chart_height=CHART_HEIGHT,
    )
