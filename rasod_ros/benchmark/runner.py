"""The `rasod bench` workflow."""

import logging
import pickle
import tempfile
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Protocol

import numpy as np
from tqdm import tqdm

from rasod_ros.benchmark.cases import CaseFactory
from rasod_ros.benchmark.config import BenchmarkConfig
from rasod_ros.benchmark.frames import ImagePair, sample_image_pairs
from rasod_ros.benchmark.measurement import measure_case
from rasod_ros.benchmark.report import build_tables, format_json
from rasod_ros.benchmark.results import (
    BenchmarkCase,
    BenchmarkFailure,
    BenchmarkReport,
    BenchmarkResult,
)
from rasod_ros.data.source import Source
from rasod_ros.errors import BackendError, ModelError, RasodError
from rasod_ros.imaging.types import Size
from rasod_ros.parameters import Parameters, check_input_size
from rasod_ros.utils.files import write_text_atomically
from rasod_ros.utils.tables import format_tables_as_markdown, format_tables_as_text

logger = logging.getLogger(__name__)


class NodeMeasurement(Protocol):
    """A measurement through the ROS node, injected so that this package does not import ROS."""

    def __call__(
        self,
        result: BenchmarkResult,
        *,
        parameters: Parameters,
        image_pairs: list[ImagePair],
        frame_sizes: Sequence[Size],
        duration_seconds: float,
        rate_hz: float,
    ) -> None:
        """Set the `node_` fields of `result`, for a node with `parameters`."""


def run_benchmark(
    config: BenchmarkConfig, source: Source, measure_node: NodeMeasurement | None = None
) -> None:
    """Measure every case on images from `source`, print the tables and write the output files.

    If `measure_node` is set, the cases of the configured model are also measured through the node.

    Raises:
        BackendError: No case matches `config`, or a case failed. A failed case is reported after
            the remaining cases have been measured and the output files have been written.
        RasodError: `config`, the model or `source` is invalid.
    """
    _validate_config(config)
    if config.parameters.alignment or config.parameters.undistort:
        logger.warning("the benchmark ignores the parameters `alignment` and `undistort`")
    with tempfile.TemporaryDirectory(prefix="rasod-bench-") as directory_name:
        runner = _BenchmarkRunner(config, sample_image_pairs(source), Path(directory_name))
        report = runner.measure_all_cases(measure_node)
    tables = build_tables(report)
    print(format_tables_as_text(tables))
    if config.json_path:
        write_text_atomically(config.json_path, format_json(report))
    if config.markdown_path:
        write_text_atomically(config.markdown_path, format_tables_as_markdown(tables))
    if report.failures:
        raise BackendError(
            f"{len(report.failures)} case(s) could not be measured; the last table lists the causes"
        )


def _validate_config(config: BenchmarkConfig) -> None:
    if config.released_weights_path and not config.released_weights_path.is_file():
        raise ModelError(
            f"--released {config.released_weights_path} is not a file; correct or omit the option"
        )
    if config.fast_input_size:
        check_input_size(config.fast_input_size)


class _BenchmarkRunner:
    def __init__(
        self, config: BenchmarkConfig, image_pairs: list[ImagePair], temporary_directory: Path
    ) -> None:
        self._config, self._image_pairs = config, image_pairs
        self._case_factory = CaseFactory(config, temporary_directory, image_pairs)
        self._image_pairs_path = temporary_directory / "image_pairs.pickle"
        self._image_pairs_path.write_bytes(pickle.dumps(image_pairs))
        self._report = BenchmarkReport([], [], config.camera_rate_hz)

    def measure_all_cases(self, measure_node: NodeMeasurement | None) -> BenchmarkReport:
        model_cases = self._case_factory.create_model_cases()
        if not model_cases:
            parameters = self._config.parameters
            raise BackendError(
                f"this machine cannot run the model with backend {parameters.backend} in "
                f"precision {parameters.precision}; set both to auto"
            )
        if self._config.include_baseline:
            self._measure_cases(self._case_factory.create_released_cases(), None)
        self._measure_cases(model_cases, measure_node)
        return self._report

    def _measure_cases(
        self, cases: Iterable[BenchmarkCase], measure_node: NodeMeasurement | None
    ) -> None:
        """Add `cases`, which all use the same weights, to the report."""
        config, fp32_saliency = self._config, None
        for case in (progress_bar := tqdm(cases, leave=False, disable=None)):
            progress_bar.set_description(f"{case.name} {case.backend} {case.precision}")
            try:
                result, saliency = measure_case(case, self._image_pairs_path, config)
                self._report.results.append(result)
                if fp32_saliency is None and case.precision == "fp32":
                    fp32_saliency = saliency
                if fp32_saliency is not None:
                    absolute_error = np.abs(np.subtract(saliency, fp32_saliency))
                    result.saliency_error = float(absolute_error.mean())
                if measure_node:
                    measure_node(
                        result,
                        parameters=config.get_case_parameters(case),
                        image_pairs=self._image_pairs,
                        frame_sizes=config.frame_sizes,
                        duration_seconds=config.duration_seconds,
                        rate_hz=config.camera_rate_hz,
                    )
            # Inference runtimes raise RuntimeError, as does an executor whose process crashed.
            except (RasodError, RuntimeError) as error:
                self._report.failures.append(BenchmarkFailure(case, " ".join(str(error).split())))
