"""The report's summary in words."""

from itertools import pairwise

from rasod_ros.evaluation.results import EvaluationResult, TrackHistory
from rasod_ros.imaging.types import CAMERAS

_CAMERA_NAMES = {"rgb": "RGB", "thermal": "thermal"}


def describe_findings(result: EvaluationResult, history: TrackHistory | None) -> list[str]:
    """Return sentences on the objects, target, cameras and accuracy in `result` and `history`."""
    sentences = _describe_tracks(history) if history else []
    if result.target_fraction is not None:
        frames = _format_count(result.frame_count, "frame")
        sentences.append(f"There is a target in {result.target_fraction:.0%} of {frames}.")
    if history and history.target_intervals:
        switch_count = sum(
            previous.track_id != current.track_id
            for previous, current in pairwise(history.target_intervals)
        )
        sentences.append(
            f"It switches to another track {_format_count(switch_count, 'time')}."
            if switch_count
            else f"It is always #{history.target_intervals[0].track_id}."
        )
    sentences += _describe_cameras(result)
    if result.metrics:
        sentences.append(
            f"The S-measure is {result.metrics['s_measure']:.3f} on "
            f"{_format_count(result.scored_frame_count, 'frame')} with a mask."
        )
    else:
        sentences.append("Without masks, accuracy is unknown: check the images for wrong objects.")
    if result.warnings:
        sentences.append(f"See the {_format_count(len(result.warnings), 'warning')} under Notes.")
    return sentences


def _describe_tracks(history: TrackHistory) -> list[str]:
    if not history.tracks:
        return ["No object was found."]
    longest_track = max(history.tracks, key=lambda track: track.end_seconds - track.start_seconds)
    sentences = [
        f"Found {_format_count(history.track_count, 'track')}, "
        f"at most {history.max_object_count} at once.",
        f"The longest, #{longest_track.track_id}, lasts "
        f"{longest_track.end_seconds - longest_track.start_seconds:.1f} s.",
    ]
    temperatures = [
        (track.median_temperature_c, track.track_id)
        for track in history.tracks
        if track.median_temperature_c is not None
    ]
    if temperatures:
        temperature_c, track_id = max(temperatures)
        sentences.append(f"The warmest shown, #{track_id}, is at {temperature_c:.1f} °C.")
    return sentences


def _describe_cameras(result: EvaluationResult) -> list[str]:
    sentences = []
    for camera in CAMERAS:
        name = _CAMERA_NAMES[camera]
        outages = [outage for outage in result.outages or () if outage.camera == camera]
        if outages:
            longest_outage = max(
                outages, key=lambda outage: outage.end_seconds - outage.start_seconds
            )
            sentences.append(
                f"The {name} camera has {_format_count(len(outages), 'outage')}; the longest is "
                f"from {longest_outage.start_seconds:.1f} to {longest_outage.end_seconds:.1f} s "
                f"({longest_outage.cause})."
            )
        elif (alarm_fraction := result.alarm_fractions.get(camera, 0)) > 0:
            sentences.append(
                f"The {name} camera is missing or unreliable in "
                f"{_format_count(round(alarm_fraction * result.frame_count), 'frame')}."
            )
    if result.calibrated is False:
        sentences.append("The model is not calibrated, so it cannot detect a degraded camera.")
    return sentences or (["Neither camera raises an alarm."] if result.reliability else [])


def _format_count(count: int, noun: str) -> str:
    return f"{count} {noun}{'' if count == 1 else 's'}"
