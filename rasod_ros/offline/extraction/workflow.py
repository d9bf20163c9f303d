"""The `rasod extract` workflow: select frames, align them and draft their masks."""

import logging
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import msgspec
from tqdm import tqdm

from rasod_ros.data.source import Source
from rasod_ros.errors import SettingsError
from rasod_ros.offline.batch import SourceBatch, check_source_complete
from rasod_ros.offline.detector_pool import DetectorPool
from rasod_ros.offline.extraction.aligned_images import PairAligner
from rasod_ros.offline.extraction.candidates import Candidate, find_candidates
from rasod_ros.offline.extraction.drafts import (
    DRAFTS_FILE_NAME,
    IMAGE_DIRECTORY_NAMES,
    DraftRecord,
    compute_mask_digest,
    encode_png,
    find_corrected_masks,
    read_draft_records,
)
from rasod_ros.offline.extraction.selection import select_frames
from rasod_ros.offline.frame_sampling import open_subsampled_sources
from rasod_ros.offline.run_key import compute_run_key
from rasod_ros.parameters import Parameters
from rasod_ros.runtime.detector import Detector
from rasod_ros.runtime.model_file import DEFAULT_MODEL_NAME
from rasod_ros.sensors.frames import FramePair
from rasod_ros.utils.files import open_line_buffered
from rasod_ros.utils.result_directory import ResultDirectory, is_run_finished, open_result_directory
from rasod_ros.utils.tables import replace_unprintable

logger = logging.getLogger(__name__)

# Selection takes time in proportion to the square of the count.
_MAX_FRAME_COUNT = 2000
_CANDIDATES_PER_FRAME, _MIN_CANDIDATE_COUNT = 4, 100


@dataclass(frozen=True, kw_only=True)
class ExtractionConfig:
    """The inputs and options of `run_extraction`."""

    sources: SourceBatch
    parameters: Parameters
    """Those of the node. Frames are selected where its model is uncertain."""
    output_directory: Path
    frame_count: int = 200
    """The maximum over all sources."""
    teacher: str = ""
    """The model that drafts the masks. Empty selects the most accurate bundled model."""
    input_paths: Sequence[Path] = ()
    """The files that no output may replace."""
    overwrite: bool = False
    skip_finished: bool = False
    """Whether to do nothing if an identical run has written `output_directory`."""


def run_extraction(config: ExtractionConfig) -> None:
    """Write the training set of `config` and print its size. Corrected frames are retained.

    Raises:
        SettingsError: `frame_count` is out of range, or the output is locked or exists.
        SourceError: A source is unreadable, was incomplete, or has no usable frame.
        ModelError: A model cannot be loaded.
    """
    if not 1 <= config.frame_count <= _MAX_FRAME_COUNT:
        raise SettingsError(f"--count must be 1 to {_MAX_FRAME_COUNT}; got {config.frame_count}")
    candidate_count = max(_CANDIDATES_PER_FRAME * config.frame_count, _MIN_CANDIDATE_COUNT)
    sources = open_subsampled_sources(config.sources, candidate_count)
    detector_pool = DetectorPool(config.parameters)
    teacher_name = config.teacher or DEFAULT_MODEL_NAME
    teacher = Detector(teacher_name)
    run_key = "".join(
        compute_run_key(source, [detector_pool], config.frame_count, teacher.model.digest)
        for source in sources
    )
    directory = config.output_directory
    if config.skip_finished and is_run_finished(directory, run_key):
        return
    with open_result_directory(
        directory,
        [*IMAGE_DIRECTORY_NAMES, DRAFTS_FILE_NAME],
        config.input_paths,
        run_key=run_key,
        overwrite=config.overwrite,
    ) as output:
        candidates = [
            candidate for source in sources for candidate in find_candidates(source, detector_pool)
        ]
        indices = select_frames([candidate.scores for candidate in candidates], config.frame_count)
        selected = [candidates[index] for index in indices]
        writer = _DraftWriter(output, teacher, teacher_name, sources)
        corrected_count = writer.write_training_set(selected, config.parameters, directory)
        output.errors = [error for source in sources for error in source.unrecovered_errors]
    if len(selected) < min(config.frame_count, len(candidates)):
        logger.info("the other %d frames are near-duplicates", len(candidates) - len(selected))
    print(f"Wrote {len(selected)} frames to {directory}, model-labelled by {teacher_name}")
    if corrected_count:
        print(f"Kept {corrected_count} frames with corrected masks")
    for source in sources:
        check_source_complete(source)


class _DraftWriter:
    """Writes frames of `sources` to `output`, with the masks that `teacher` predicts."""

    def __init__(
        self,
        output: ResultDirectory,
        teacher: Detector,
        teacher_name: str,
        sources: Sequence[Source],
    ) -> None:
        self._output, self._teacher, self._sources = output, teacher, sources
        self._teacher_name = replace_unprintable(teacher_name)
        self._aligner = PairAligner()

    def write_training_set(
        self, candidates: Sequence[Candidate], parameters: Parameters, directory: Path
    ) -> int:
        """Write `candidates` and the corrected frames of `directory`; return the latter count."""
        previous_records = read_draft_records(directory)
        corrected_stems = {path.stem for path in find_corrected_masks(directory)}
        pairs = self._iter_pairs(candidates, parameters)
        with open_line_buffered(self._output.register_file(DRAFTS_FILE_NAME)) as drafts_file:
            for stem, candidate, pair in tqdm(
                pairs, desc="drafting", total=len(candidates), leave=False, disable=None
            ):
                if stem not in corrected_stems:
                    record, files = self._draft_frame(stem, candidate, pair)
                    # The record is first, so that an interrupted run leaves no unknown mask.
                    print(msgspec.json.encode(record).decode(), file=drafts_file)
                    for relative_path, content in files.items():
                        self._output.write_file(relative_path, content)
            # Masks may have been corrected during the drafting.
            corrected_stems |= {path.stem for path in find_corrected_masks(directory)}
            for stem in sorted(corrected_stems & previous_records.keys()):
                print(msgspec.json.encode(previous_records[stem]).decode(), file=drafts_file)
        for name in IMAGE_DIRECTORY_NAMES:
            for path in (directory / name).glob("*"):
                if path.stem in corrected_stems:
                    self._output.write_file(f"{name}/{path.name}", path.read_bytes())
        return len(corrected_stems)

    def _iter_pairs(
        self, candidates: Sequence[Candidate], parameters: Parameters
    ) -> Iterator[tuple[str, Candidate, FramePair]]:
        """Read the sources again, and yield the output stem and the pair of each candidate."""
        for source_number, source in enumerate(self._sources, 1):
            prefix = ""
            if len(self._sources) > 1:
                prefix = re.sub(r"[^\w-]", "_", f"{source_number}_{source.name}_")
            candidates_by_stem = {
                candidate.stem: candidate for candidate in candidates if candidate.source is source
            }
            for frame in source.iter_frame_pairs(source.create_rig(parameters)):
                if candidate := candidates_by_stem.get(frame.stem):
                    yield replace_unprintable(prefix + frame.stem), candidate, frame.pair

    def _draft_frame(
        self, stem: str, candidate: Candidate, pair: FramePair
    ) -> tuple[DraftRecord, dict[str, bytes]]:
        rgb, thermal = self._aligner.align_pair(pair, candidate.camera_models, candidate.alignment)
        mask = self._teacher(rgb, thermal).saliency > 0.5
        record = DraftRecord(
            stem=stem,
            model=self._teacher_name,
            mask_sha256=compute_mask_digest(mask),
            source=replace_unprintable(candidate.source.name),
            time=round(candidate.time_seconds, 3),
            uncertainty=round(candidate.scores.uncertainty, 4),
            disagreement=round(candidate.scores.disagreement, 4),
            unreliable_cameras=candidate.unreliable_cameras,
        )
        return record, {
            f"{name}/{stem}.png": encode_png(image)
            for name, image in zip(IMAGE_DIRECTORY_NAMES, (rgb, thermal, mask), strict=True)
            if image is not None
        }
