"""The `alignment` status of `/diagnostics` and of `saliency/reliability`."""

from rasod_ros.parameters import Parameters
from rasod_ros.registration.check import AlignmentAssessment, AlignmentState
from rasod_ros.sensors.status import DiagnosticLevel, Status


def build_alignment_status(
    assessment: AlignmentAssessment, parameters: Parameters, size_warning: str
) -> Status:
    """Return the status for `assessment`. Its message starts with the state.

    `size_warning` states why the frame sizes contradict the configured alignment, or is empty. It
    is reported until the alignment has been measured.
    """
    state, error_pixels = assessment.state, assessment.error_pixels
    is_warning = False
    if state is AlignmentState.VERIFIED:
        description = f"error {error_pixels:.0f} px"
    elif state is AlignmentState.CORRECTED:
        description = _describe_disagreement(assessment, parameters)
        if not parameters.save_alignment:
            description += "; set save_alignment to store the correction"
        is_warning = bool(parameters.alignment)
    elif state is AlignmentState.MISALIGNED:
        description, is_warning = _describe_misalignment(assessment, parameters), True
    elif size_warning and assessment.estimate is None:
        description, is_warning = size_warning, True
    elif parameters.check_alignment:
        description = "too few edges match between the cameras"
    else:
        description = "check_alignment is false"
    return Status(
        DiagnosticLevel.WARN if is_warning else DiagnosticLevel.OK,
        f"{state.value}: {description}",
        {"state": state.value, "error px": "" if error_pixels is None else round(error_pixels, 1)},
        state=state,
    )


def _describe_misalignment(assessment: AlignmentAssessment, parameters: Parameters) -> str:
    if assessment.wiring_fault:
        return assessment.wiring_fault.value
    if assessment.estimate is None:
        return (
            "no alignment matches the cameras' edges, so one camera is used; check that they view "
            "the same scene at the same time, or run `rasod align --points`"
        )
    return (
        f"{_describe_disagreement(assessment, parameters)}, so one camera is used; "
        "set auto_align to true, or run `rasod align`"
    )


def _describe_disagreement(assessment: AlignmentAssessment, parameters: Parameters) -> str:
    description = f"thermal is {assessment.error_pixels:.0f} px off RGB"
    if assessment.orientation:
        description += f" and {assessment.orientation}"
    if parameters.alignment:
        description = f"{parameters.alignment} does not fit: {description}"
    return f"a camera has moved: {description}" if assessment.has_moved else description
