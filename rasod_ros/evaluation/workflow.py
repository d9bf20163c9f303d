"""The `rasod eval` workflow: evaluate each source, write the reports, check the thresholds."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path

from msgspec.structs import replace

from rasod_ros.data.bag.source import BagSource
from rasod_ros.data.conditions import parse_conditions
from rasod_ros.data.dataset import find_mask_directory
from rasod_ros.data.factory import list_bags
from rasod_ros.data.source import Source, SourceSelection
from rasod_ros.errors import RasodError, SettingsError, SourceError
from rasod_ros.evaluation.accumulator import get_unscored_mask_warnings
from rasod_ros.evaluation.map_evaluation import (
    evaluate_map_files,
    evaluate_recorded_topic,
    evaluate_stamped_map_files,
)
from rasod_ros.evaluation.metrics import FrameScorer
from rasod_ros.evaluation.model_evaluation import evaluate_models
from rasod_ros.evaluation.report.html import render_html_report
from rasod_ros.evaluation.report.summary import collect_results, format_json
from rasod_ros.evaluation.report.tables import build_tables
from rasod_ros.evaluation.result_cache import load_or_evaluate
from rasod_ros.evaluation.results import Evaluation, EvaluationResult
from rasod_ros.evaluation.thresholds import MetricThreshold
from rasod_ros.offline.batch import (
    SourceBatch,
    check_no_failures,
    check_source_complete,
    process_sources,
)
from rasod_ros.offline.detector_pool import DetectorPool
from rasod_ros.offline.run_key import compute_run_key
from rasod_ros.parameters import Parameters
from rasod_ros.utils.files import write_text_atomically
from rasod_ros.utils.tables import format_tables_as_markdown, format_tables_as_text


@dataclass(frozen=True, kw_only=True)
class EvaluationConfig:
    """The inputs and options of `run_evaluation`."""

    sources: SourceBatch
    model_parameters: Mapping[str, Parameters]
    """The runs to compare, by name. It may be empty if existing maps are scored."""
    prediction_directories: Sequence[Path] = ()
    """Directories of existing maps to score."""
    recorded: bool = False
    """Whether to score the saliency topic of each bag."""
    saliency_topic: str = ""
    """That topic's name, which implies `recorded`; empty to detect it."""
    degradations: Sequence[str] = ()
    """Condition specifications, as for `--degrade`. Each adds a result to the clean one."""
    seed: int = 0
    """The random seed of the degradations."""
    stretch: bool = True
    """Whether to min-max normalize each map before scoring."""
    thresholds: Sequence[str] = ()
    """Specifications for `MetricThreshold.parse`."""
    json_path: Path | None = None
    markdown_path: Path | None = None
    report_path: Path | None = None
    """The HTML report."""
    use_cache: bool = True
    """Whether to reuse the cached evaluations of bags."""
    allow_incomplete: bool = False
    """Whether `thresholds` can be met by a source with corrupt or unmatched parts."""


def run_evaluation(config: EvaluationConfig) -> None:
    """Evaluate every source in `config`, print the tables and write the requested files.

    Raises:
        SettingsError: An option is invalid. Nothing is evaluated.
        ModelError: A model cannot be loaded.
        SourceError: A source failed or was incomplete. The other results are written first.
        RasodError: A threshold is violated, or applies to a source that was scored only in part.
            All results are written first.
    """
    _validate_config(config)
    thresholds = [MetricThreshold.parse(text) for text in config.thresholds]
    paths_by_name = config.sources.resolve_paths()
    with FrameScorer(stretch=config.stretch) as scorer:
        evaluator = _BatchEvaluator(config, scorer)
        failures = process_sources(paths_by_name, evaluator.evaluate_source)
    if evaluator.evaluations:
        _write_reports(config, evaluator.evaluations, scorer.protocol_description, failures)
    check_no_failures(failures, len(paths_by_name))
    for source in evaluator.incomplete_sources:
        check_source_complete(source)
    results = [result for evaluation in evaluator.evaluations for result in evaluation.results]
    violations = [
        violation for threshold in thresholds for violation in threshold.find_violations(results)
    ]
    if thresholds and evaluator.omissions and not config.allow_incomplete:
        violations.append(
            f"--fail-under needs complete sources, but {evaluator.omissions[0]}; "
            "repair the source, or add --allow-incomplete"
        )
    if violations:
        raise RasodError("; ".join(violations))


class _BatchEvaluator:
    """Collects the evaluations of successive sources. The models are loaded on first use."""

    def __init__(self, config: EvaluationConfig, scorer: FrameScorer) -> None:
        self.evaluations: list[Evaluation] = []
        self.incomplete_sources: list[Source] = []
        self.omissions: list[str] = []
        """One message for each part of a source that is missing from the scores."""
        self._config, self._scorer = config, scorer
        self._scores_recorded_topic = config.recorded or bool(config.saliency_topic)

    def evaluate_source(self, name: str, path: Path | None) -> None:
        """Score the existing maps of the source `name` at `path`, and then run the models."""
        config = self._config
        source: Source | None = None
        if config.prediction_directories or self._scores_recorded_topic:
            if path and list_bags(path):
                source = bag = config.sources.open_bag(name, path)
                results = self._score_bag_maps(bag)
            else:
                results = self._score_dataset_maps(name, path)
                for result in results:
                    self._add_omissions(result.source_name, result.warnings)
            self.evaluations.append(Evaluation(results))
        if config.model_parameters:
            if source is None:
                source = config.sources.open_source(name, path)
            evaluations = self._run_models(source)
            self.evaluations += [
                _add_warnings(evaluation, source.match_errors) for evaluation in evaluations
            ]
            self._add_omissions(source.name, [*source.read_errors, *source.match_errors])
            if config.sources.mask_path:
                self._check_masks_scored(source, evaluations[0].results[0])
            if source.unrecovered_errors:
                self.incomplete_sources.append(source)

    def _add_omissions(self, source_name: str, messages: Sequence[str]) -> None:
        self.omissions += [f"{source_name} is incomplete ({message})" for message in messages]

    def _check_masks_scored(self, source: Source, result: EvaluationResult) -> None:
        """Record the masks of a bag that `result` lacks, unless the selection excludes frames."""
        selection = source.selection
        if (selection.start_seconds, selection.end_seconds, selection.stride) == (0, math.inf, 1):
            warnings = get_unscored_mask_warnings(source.mask_count, result.scored_frame_count)
            self._add_omissions(source.name, warnings)

    @cached_property
    def _detector_pools(self) -> list[DetectorPool]:
        return [DetectorPool(value, name) for name, value in self._config.model_parameters.items()]

    def _run_models(self, source: Source) -> list[Evaluation]:
        config, detector_pools = self._config, self._detector_pools
        conditions = parse_conditions(config.degradations, source.cameras, config.seed)
        has_report = config.report_path is not None
        evaluate_source = partial(
            evaluate_models,
            source,
            detector_pools,
            conditions,
            self._scorer,
            include_examples=has_report,
        )
        if not source.has_timestamps:
            return evaluate_source()
        run_key = compute_run_key(
            source,
            detector_pools,
            conditions,
            config.stretch,
            has_report,
            [*config.model_parameters],
        )
        return load_or_evaluate(source, run_key, evaluate_source, use_cache=config.use_cache)

    def _score_bag_maps(self, bag: BagSource) -> list[EvaluationResult]:
        results = []
        if self._scores_recorded_topic:
            results.append(evaluate_recorded_topic(bag, self._config.saliency_topic, self._scorer))
        for directory in self._config.prediction_directories:
            results.append(evaluate_stamped_map_files(bag, directory, self._scorer))
            self._check_masks_scored(bag, results[-1])
        self._add_omissions(bag.name, bag.read_errors)
        return results

    def _score_dataset_maps(self, name: str, path: Path | None) -> list[EvaluationResult]:
        sources = self._config.sources
        if self._scores_recorded_topic:
            raise SourceError(f"--recorded needs a bag, and {path or 'the source'} is not one")
        mask_directory = sources.mask_path or (path and find_mask_directory(path))
        if not mask_directory:
            raise SourceError("--predictions needs masks: a GT/ directory in SOURCE, or --masks")
        if sources.selection != SourceSelection():
            raise SettingsError(
                "--predictions scores all maps of a dataset; remove --stride, --start and --end"
            )
        source_name = name or mask_directory.resolve().parent.name
        return [
            evaluate_map_files(source_name, mask_directory, directory, self._scorer)
            for directory in self._config.prediction_directories
        ]


def _add_warnings(evaluation: Evaluation, warnings: Sequence[str]) -> Evaluation:
    results = [
        replace(result, warnings=[*warnings, *result.warnings]) for result in evaluation.results
    ]
    return replace(evaluation, results=results)


def _validate_config(config: EvaluationConfig) -> None:
    # Parsing rejects an invalid specification before any source is opened.
    parse_conditions(config.degradations, ())
    if config.degradations and not config.model_parameters:
        raise SettingsError("--degrade needs a model to run; existing maps cannot be degraded")


def _write_reports(
    config: EvaluationConfig,
    evaluations: Sequence[Evaluation],
    protocol: str,
    failures: Mapping[str, str],
) -> None:
    results = collect_results(evaluations)
    tables = build_tables(results, protocol, failures)
    print(format_tables_as_text(tables))
    if config.json_path:
        write_text_atomically(config.json_path, format_json(results, protocol, failures))
    if config.markdown_path:
        write_text_atomically(config.markdown_path, format_tables_as_markdown(tables))
    if config.report_path:
        html_report = render_html_report(evaluations, protocol, failures)
        # The report contains camera images.
        write_text_atomically(config.report_path, html_report, private=True)
