"""The files that `rasod predict` always writes: PNG maps, `frames.csv` and `objects.csv`."""

import csv
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO

import cv2

from rasod_ros.offline.runner import ProcessedFrame
from rasod_ros.utils.files import open_line_buffered
from rasod_ros.utils.result_directory import ResultDirectory

MAP_NAMES = ("saliency", "uncertainty")
FRAMES_FILE_NAME = "frames.csv"
OBJECTS_FILE_NAME = "objects.csv"
_FRAME_COLUMNS = (
    *("stem", "time", "rgb_reliability", "thermal_reliability", "rgb_status", "thermal_status"),
    *("mean_uncertainty", "objects", "target_x", "target_y", "target_score", "target_id"),
    *("alignment", "alignment_error_px"),
)
_OBJECT_COLUMNS = (
    *("stem", "target", "left", "top", "width", "height", "x", "y", "score", "area"),
    *("track_id", "visible", "temperature_median_c", "temperature_max_c"),
    *("x_m", "y_m", "z_m", "size_x_m", "size_y_m", "size_z_m"),
)
_UNKNOWN_VECTOR = (None, None, None)


def write_maps(output: ResultDirectory, frame: ProcessedFrame) -> None:
    """Write each map of `frame` to `<map name>/<stem>.png` in `output`."""
    for map_name in MAP_NAMES:
        _, png = cv2.imencode(".png", frame.output.result.compute_uint8_map(map_name))
        output.write_file(f"{map_name}/{frame.pending_frame.stem}.png", png.data)


class CsvWriter:
    """Writes the headers, and then rows, to the open `frames_file` and `objects_file`.

    The `time` column is empty unless `include_time` is set.
    """

    def __init__(self, frames_file: IO[str], objects_file: IO[str], *, include_time: bool) -> None:
        self._frame_writer, self._object_writer = csv.writer(frames_file), csv.writer(objects_file)
        self._include_time = include_time
        self._frame_writer.writerow(_FRAME_COLUMNS)
        self._object_writer.writerow(_OBJECT_COLUMNS)

    def write_frame(self, frame: ProcessedFrame) -> None:
        """Append one row per object of `frame`, and then the row of `frame` itself."""
        stem, output, target = frame.pending_frame.stem, frame.output, frame.tracking.target
        for salient_object in frame.tracking.objects:
            self._object_writer.writerow(
                _format_cells(
                    stem,
                    int(salient_object is target),
                    *salient_object.box,
                    *salient_object.centre,
                    salient_object.score,
                    salient_object.area,
                    salient_object.track_id,
                    int(salient_object.visible),
                    salient_object.temperature_median_c,
                    salient_object.temperature_max_c,
                    *(salient_object.position or _UNKNOWN_VECTOR),
                    *(salient_object.box_3d.size if salient_object.box_3d else _UNKNOWN_VECTOR),
                )
            )
        self._frame_writer.writerow(
            _format_cells(
                stem,
                frame.pending_frame.time_seconds if self._include_time else "",
                output.result.reliability.rgb,
                output.result.reliability.thermal,
                output.camera_statuses["rgb"].message,
                output.camera_statuses["thermal"].message,
                float(frame.preview.uncertainty.mean()),
                len(frame.tracking.objects),
                *((*target.centre, target.score, target.track_id) if target else (None,) * 4),
                *output.alignment_status.format_values().values(),
            )
        )


@contextmanager
def open_csv_writer(output: ResultDirectory, *, include_time: bool) -> Iterator[CsvWriter]:
    """Create both CSV files in `output`, line-buffered so that rows survive a kill."""
    with (
        open_line_buffered(output.register_file(FRAMES_FILE_NAME)) as frames_file,
        open_line_buffered(output.register_file(OBJECTS_FILE_NAME)) as objects_file,
    ):
        yield CsvWriter(frames_file, objects_file, include_time=include_time)


def _format_cells(*values: str | float | None) -> list[str | float]:
    return [
        round(value, 4) if isinstance(value, int | float) else _escape_formula(value or "")
        for value in values
    ]


def _escape_formula(cell: str) -> str:
    """Prefix an apostrophe if a spreadsheet would evaluate `cell` as a formula."""
    return f"'{cell}" if cell.lstrip(" ").startswith(("=", "+", "-", "@", "\t", "\r")) else cell
