"""The settings of a benchmark run."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from rasod_ros.benchmark.results import BenchmarkCase
from rasod_ros.imaging.types import Size
from rasod_ros.parameters import Parameters, load_parameters


@dataclass(frozen=True, kw_only=True)
class BenchmarkConfig:
    """The cases to measure and the files to write."""

    parameters: Parameters
    """The model and input size. A backend or precision other than `auto` excludes the others."""
    frame_sizes: Sequence[Size]
    """The RGB resolutions, as (width, height)."""
    duration_seconds: float
    """The duration of each measurement."""
    camera_rate_hz: float
    """The rate at which frames are published to the node."""
    fast_input_size: int
    """A smaller input size for an additional int8 case; 0 disables that case."""
    include_baseline: bool
    """Whether the authors' network is measured too."""
    released_weights_path: Path | None = None
    """The authors' checkpoint. Without it, the baseline uses seeded random weights."""
    json_path: Path | None = None
    markdown_path: Path | None = None

    def get_case_parameters(self, case: BenchmarkCase) -> Parameters:
        """Return the default parameters with the model of `case` and the configured devices."""
        return load_parameters(
            model=case.model,
            backend=case.backend,
            precision=case.precision,
            input_size=case.input_size,
            cpu_threads=self.parameters.cpu_threads,
            gpu_id=self.parameters.gpu_id,
        )
