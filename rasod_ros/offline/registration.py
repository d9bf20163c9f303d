"""The `rasod align` workflow: check the outputs, register the cameras and write the results."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import cv2

from rasod_ros.data.source import Source
from rasod_ros.errors import SettingsError
from rasod_ros.imaging.alignment import Alignment
from rasod_ros.imaging.normalization import ThermalNormalizer
from rasod_ros.offline.registration_preview import render_preview
from rasod_ros.offline.registration_sampling import sample_frames
from rasod_ros.parameters import Parameters
from rasod_ros.registration.estimate import estimate_homography
from rasod_ros.registration.point_file import read_point_pairs
from rasod_ros.registration.points import fit_point_pairs
from rasod_ros.utils.files import atomic_write
from rasod_ros.utils.output_paths import check_output_files

_PREVIEW_SUFFIXES = (".png", ".jpg", ".jpeg")


@dataclass(frozen=True, kw_only=True)
class RegistrationConfig:
    """The options of `rasod align`, except the source."""

    output_path: Path
    """The alignment file to write."""
    parameters: Parameters
    """The thermal crop and palette, and whether to undistort."""
    preview_path: Path | None = None
    """The preview image to write; by default `output_path` with the suffix .png."""
    points_path: Path | None = None
    """A CSV file of point pairs, which replaces the automatic search."""
    input_paths: Iterable[Path] = ()
    """The files that no output may replace."""
    overwrite: bool = False


def run_registration(config: RegistrationConfig, source: Source | None) -> str:
    """Write the alignment file and, given a `source`, a preview. Return a summary to print.

    Raises:
        SettingsError: The options are inconsistent, or an output would replace another file.
        SourceError: `source` has no usable frames.
        RegistrationError: The input does not determine an alignment; nothing is written.
    """
    if source is None:
        return _register_without_frames(config)
    output_path, parameters = config.output_path, config.parameters
    pairs = read_point_pairs(config.points_path) if config.points_path else None
    preview_path = config.preview_path or output_path.parent / f"{output_path.stem}.png"
    if preview_path.suffix.lower() not in _PREVIEW_SUFFIXES:
        raise SettingsError(f"--picture is {preview_path}, but must end in .png or .jpg")
    check_output_files([output_path, preview_path], config.input_paths, overwrite=config.overwrite)
    frames = sample_frames(source, parameters, allow_blank=pairs is not None)
    if pairs is None:
        result = estimate_homography(frames)
    else:
        result = fit_point_pairs(pairs, frames, _find_crop_top(source, parameters))
    sizes = frames.rgb_size, frames.thermal_size
    alignment = Alignment.from_matrix(
        result.matrix, *sizes, undistorted=frames.camera_models.has_distortion
    )
    with atomic_write(preview_path) as temporary_path:
        _, encoded = cv2.imencode(preview_path.suffix, render_preview(frames, alignment))
        temporary_path.write_bytes(encoded.data)
        alignment.save(output_path)
    return (
        f"{result.describe_geometry(*sizes)}.\n{result.quality_summary}.\n"
        f"Wrote {output_path}; check it in {preview_path}"
    )


def _find_crop_top(source: Source, parameters: Parameters) -> int:
    """Return the rows cropped from the top of thermal frames, including detected telemetry."""
    thermal = next(frame.thermal for frame in source if frame.thermal is not None)
    return ThermalNormalizer.from_parameters(parameters).crop_image(thermal).crop_rows[0]


def _register_without_frames(config: RegistrationConfig) -> str:
    if config.points_path is None:
        raise SettingsError(
            "pass a SOURCE (a directory or a bag), --rgb and --thermal, or --points"
        )
    pairs = read_point_pairs(config.points_path)
    if config.preview_path or config.parameters.undistort:
        raise SettingsError("--picture and undistort need frames; pass a SOURCE too")
    check_output_files([config.output_path], config.input_paths, overwrite=config.overwrite)
    result = fit_point_pairs(pairs, None, config.parameters.thermal_crop_top)
    Alignment.from_matrix(result.matrix, None, None, undistorted=False).save(config.output_path)
    return (
        f"{result.quality_summary}.\n"
        f"Wrote {config.output_path}, which is valid only for these resolutions."
    )
