"""Consistency regularization against frame-to-frame flicker.

Some samples appear twice in a batch: the copy is shifted by a few pixels and has other noise, as
the next frame of a video would. Both must produce the same saliency.
"""

import torch
from torch import Tensor

from rasod_ros.training.samples import TrainingSample

# One sample in this many is duplicated.
_DUPLICATION_PERIOD = 8
# Shifts that are not multiples of the stem's stride of 4, to which the network is sensitive.
_SHIFTS_PIXELS = ((1, 2), (2, -1), (-3, 1), (-2, -2), (0, 3), (3, 0), (-1, -3))
_BORDER_PIXELS = 8
_NOISE_STD = 1.5


def append_perturbed_copies(batch: TrainingSample, step: int) -> TrainingSample:
    """Return `batch` followed by perturbed copies of its first samples, seeded by `step`."""
    copy_count = max(len(batch.rgb) // _DUPLICATION_PERIOD, 1)
    shift = _SHIFTS_PIXELS[step % len(_SHIFTS_PIXELS)]
    generator = torch.Generator(batch.rgb.device).manual_seed(step)

    def perturb_images(images: Tensor) -> Tensor:
        noise = torch.randn(images.shape, generator=generator, device=images.device) * _NOISE_STD
        # A missing camera stays blank.
        noise *= images.amax((1, 2, 3), keepdim=True) > 0
        return (images.roll(shift, (1, 2)) + noise).round().clamp(0, 255).to(images.dtype)

    originals = TrainingSample(*(tensor[:copy_count] for tensor in batch))
    copies = originals._replace(
        rgb=perturb_images(originals.rgb),
        thermal=perturb_images(originals.thermal),
        mask=originals.mask.roll(shift, (2, 3)),
    )
    return TrainingSample(*map(torch.cat, zip(batch, copies, strict=True)))


def compute_consistency_loss(logits: Tensor, batch_size: int, step: int) -> Tensor:
    """Return the saliency difference between the copies and their originals, relative to its area.

    Args:
        logits: At the input size, for a batch from `append_perturbed_copies`.
        batch_size: The number of samples before the copies were appended.
        step: The value passed to `append_perturbed_copies`.
    """
    copies = logits[batch_size:].sigmoid()
    shift = _SHIFTS_PIXELS[step % len(_SHIFTS_PIXELS)]
    originals = logits[: len(copies)].sigmoid().roll(shift, (2, 3))
    interior = slice(_BORDER_PIXELS, -_BORDER_PIXELS)
    difference = (copies - originals)[..., interior, interior].square().mean((1, 2, 3))
    area = (copies + originals)[..., interior, interior].mean((1, 2, 3)).detach() / 2
    return (difference / (area + 0.01)).mean()
