"""The interface that every backend implements."""

from collections.abc import Sequence
from typing import Protocol

from rasod_ros.errors import BackendError
from rasod_ros.imaging.types import Image
from rasod_ros.runtime.raw_output import RawOutput


class Backend(Protocol):
    """A network that is ready to run on one device, at one input size and precision."""

    name: str
    precision: str
    device: str
    supports_resizing: bool
    """Whether it accepts images of any size, and resizes them on the GPU."""

    def __call__(self, rgb: Image, thermal: Image) -> RawOutput:
        """Run the network on uint8 `rgb` (S×S×3) and `thermal` (S×S). Not thread-safe."""
        ...


def resolve_precision(requested: str, supported: Sequence[str], *, runtime_name: str) -> str:
    """Return `requested`, or the first of `supported` if it is `auto`.

    Raises `BackendError`, naming `runtime_name`, if `requested` is not in `supported`.
    """
    if requested == "auto":
        return supported[0]
    if requested not in supported:
        raise BackendError(
            f"{runtime_name} does not support precision {requested}; "
            f"set precision to auto or {' or '.join(supported)}"
        )
    return requested
