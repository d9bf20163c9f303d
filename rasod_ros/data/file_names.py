"""Camera file name conventions: the sensor of an image, and proprietary formats."""

import re
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path

from rasod_ros.errors import SourceError

_ROLE_TAGS = {
    "rgb": "w|v|rgb|vi|vis|visible|visual|wide|colou?r|eo",
    "thermal": "t|ir|tir|th|thermal|infrared|lwir",
    "mask": "gt|mask|label",
}
# A tag is the first or the last word of a stem.
_ROLE_PATTERNS = {
    role: re.compile(rf"[-_. ](?:{tags})$|^(?:{tags})[-_. ]", re.IGNORECASE)
    for role, tags in _ROLE_TAGS.items()
}
# DJI_DATETIME_NUMBER: the sensors of one exposure may be stamped a second apart.
_DJI_TIME_PATTERN = re.compile(r"(?<=^DJI_\d{8})\d{6}(?=_\d{4})")

_FLIRPY = "flirpy's split_seqs"
_FLIR_STUDIO = "FLIR Research Studio"
# Suffix -> (vendor, converter).
_VENDOR_FORMATS = {
    ".seq": ("FLIR", _FLIRPY),
    ".fff": ("FLIR", "flirpy"),
    ".csq": ("FLIR", _FLIR_STUDIO),
    ".ats": ("FLIR", _FLIR_STUDIO),
    ".sfmov": ("FLIR", _FLIR_STUDIO),
    ".tmc": ("TeAx", "ThermoViewer"),
    ".tfc": ("TeAx", "ThermoViewer"),
    ".ravi": ("Optris", "PIX Connect"),
    ".irb": ("InfraTec", "IRBIS"),
    ".is2": ("Fluke", "SmartView"),
    ".is3": ("Fluke", "SmartView"),
}


def has_role_tag(stem: str, role: str) -> bool:
    """Return whether `stem` names the `role` "rgb", "thermal" or "mask", as "0001_T" does."""
    return bool(_ROLE_PATTERNS[role].search(stem))


def rename_to_match(
    paths_by_stem: Mapping[str, Path],
    role: str,
    reference_stems: Iterable[str],
    reference_role: str,
) -> dict[str, Path]:
    """Key each file of `role` by the one of `reference_stems` that names the same exposure.

    A file without such a stem keeps its own. Equal stems take precedence, and an ambiguous name
    matches nothing.
    """
    renamed_paths, remaining_paths = {}, dict(paths_by_stem)
    remaining_stems = set(reference_stems)
    for compute_key in (lambda stem, _: stem, _remove_role_tag, _remove_role_tag_and_time):
        stems_by_key = _index_unique_stems(remaining_paths, role, compute_key)
        reference_stems_by_key = _index_unique_stems(remaining_stems, reference_role, compute_key)
        for key in stems_by_key.keys() & reference_stems_by_key.keys():
            renamed_paths[reference_stems_by_key[key]] = remaining_paths.pop(stems_by_key[key])
            remaining_stems.remove(reference_stems_by_key[key])
    return renamed_paths | remaining_paths


def check_no_vendor_format(paths: Iterable[Path]) -> None:
    """Raise `SourceError`, which names a converter, if one of `paths` is in a vendor's format."""
    for path in paths:
        if vendor_format := _VENDOR_FORMATS.get(path.suffix.lower()):
            vendor, converter = vendor_format
            raise SourceError(
                f"{path} is in {vendor}'s {path.suffix[1:].upper()} format, which cannot be read; "
                f"convert it to TIFF images with {converter}"
            )


def _remove_role_tag(stem: str, role: str) -> str:
    # A mask may be named after its RGB image.
    for tag_role in ("mask", "rgb") if role == "mask" else (role,):
        stem = _ROLE_PATTERNS[tag_role].sub("", stem)
    return stem


def _remove_role_tag_and_time(stem: str, role: str) -> str:
    return _DJI_TIME_PATTERN.sub("", _remove_role_tag(stem, role))


def _index_unique_stems(
    stems: Iterable[str], role: str, compute_key: Callable[[str, str], str]
) -> dict[str, str]:
    stems_by_key: dict[str, list[str]] = {}
    for stem in stems:
        stems_by_key.setdefault(compute_key(stem, role), []).append(stem)
    return {key: group[0] for key, group in stems_by_key.items() if len(group) == 1}
