"""The checkpoint format: one safetensors file with a `ModelInfo` as its metadata."""

from dataclasses import dataclass
from pathlib import Path

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save

from rasod_ros.errors import ModelError
from rasod_ros.network.metadata import ModelInfo
from rasod_ros.network.rasod import RaSod
from rasod_ros.network.released_checkpoint import RELEASED_MODEL_INFO, load_released_state_dict
from rasod_ros.utils.files import atomic_write


@dataclass(frozen=True)
class Checkpoint:
    """A network and the metadata that is needed to reconstruct and run it."""

    network: RaSod
    info: ModelInfo

    def save(self, path: Path, *, half: bool = False) -> None:
        """Write `path` atomically. `half` stores tensors of two or more dimensions as fp16."""
        state_dict = {
            key: (tensor.half() if half and tensor.ndim > 1 else tensor).cpu().contiguous()
            for key, tensor in self.network.state_dict().items()
        }
        with atomic_write(path) as temporary_path:
            temporary_path.write_bytes(save(state_dict, self.info.to_metadata()))

    @classmethod
    def load(cls, path: Path) -> "Checkpoint":
        """Load a safetensors checkpoint or the authors' `.pth` file, in evaluation mode.

        No code in the file is executed.

        Raises:
            ModelError: `path` is missing or corrupt, or its tensors do not match the network.
        """
        if not path.is_file():
            raise ModelError(f"there is no model file at {path}")
        if path.suffix.lower() in (".pth", ".pt"):
            info, state_dict = RELEASED_MODEL_INFO, load_released_state_dict(path)
        else:
            try:
                with safe_open(path, "pt") as file:
                    info = ModelInfo.from_metadata(file.metadata() or {}, origin=path)
                    state_dict = {key: file.get_tensor(key) for key in file.keys()}  # noqa: SIM118
            except SafetensorError as error:
                raise ModelError(f"model {path} is corrupt or not a checkpoint ({error})") from None
        network = RaSod(info.architecture)
        _validate_state_dict(state_dict, network.state_dict(), path)
        network.load_state_dict(state_dict)
        return cls(network.eval(), info)


def _validate_state_dict(
    actual: dict[str, torch.Tensor], expected: dict[str, torch.Tensor], path: Path
) -> None:
    mismatches = [
        *(f"unexpected key {key}" for key in actual if key not in expected),
        *(f"missing key {key}" for key in expected if key not in actual),
        *(
            f"{key} has shape {tuple(actual[key].shape)}, expected {tuple(tensor.shape)}"
            for key, tensor in expected.items()
            if key in actual and actual[key].shape != tensor.shape
        ),
    ]
    if mismatches:
        suffix = f", and {len(mismatches) - 1} more" if len(mismatches) > 1 else ""
        raise ModelError(f"model {path} does not match the RA-SOD network: {mismatches[0]}{suffix}")
