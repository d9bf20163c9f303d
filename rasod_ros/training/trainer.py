"""The training loop. A run is stored in one directory, from which it can resume."""

import hashlib
import io
import logging
import pickle
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import cv2
import msgspec
import torch
from accelerate import Accelerator, DistributedDataParallelKwargs
from accelerate.utils import set_seed
from timm.utils import ModelEmaV3
from torch import Tensor
from torch.utils.data import DataLoader
from torch.utils.tensorboard import SummaryWriter
from tqdm import tqdm

from rasod_ros.errors import RasodError, SettingsError
from rasod_ros.network.checkpoint import Checkpoint
from rasod_ros.network.metadata import ModelInfo
from rasod_ros.training.consistency import append_perturbed_copies, compute_consistency_loss
from rasod_ros.training.dataset import EpochDataset, WeightedDatasetMixture
from rasod_ros.training.distillation import Distiller
from rasod_ros.training.initialization import (
    create_network,
    find_changed_fields,
    load_named_network,
)
from rasod_ros.training.loss import compute_losses
from rasod_ros.training.optimizer import create_optimizer, create_scheduler
from rasod_ros.training.recipe import Recipe
from rasod_ros.training.reliability_calibration import calibrate_model, select_calibration_frames
from rasod_ros.training.retention import freeze_batch_statistics, interpolate_networks
from rasod_ros.training.samples import TrainingSample
from rasod_ros.training.validation import predict_batch, validate_network
from rasod_ros.utils.concurrency import get_cpu_count
from rasod_ros.utils.files import atomic_write, remove_temporary_files

logger = logging.getLogger(__name__)

_LOG_INTERVAL_STEPS = 10
_MAX_DEFAULT_WORKER_COUNT = 16
# The recipe keys that may change when a run is resumed.
_RESUMABLE_KEYS = ("precision", "check_alignment", "export")


class Trainer:
    """Trains the network of a recipe, or resumes its run.

    Args:
        recipe: The settings of the run.
        output_directory: Receives `best.safetensors`, `last.safetensors`, `state.pt` and
            TensorBoard events.
        worker_count: The number of data loading processes. None selects it automatically.
        save_interval_seconds: The time between writes of `state.pt`.

    Raises:
        SettingsError: `output_directory` holds checkpoints that this recipe and data cannot resume.
    """

    def __init__(
        self,
        recipe: Recipe,
        output_directory: Path,
        *,
        worker_count: int | None = None,
        save_interval_seconds: float = 120.0,
    ) -> None:
        has_gpu = torch.cuda.is_available()
        if worker_count is None:
            worker_count = min(get_cpu_count(), _MAX_DEFAULT_WORKER_COUNT) if has_gpu else 0
        self.recipe, self.output_directory = recipe, output_directory
        self._worker_count, self._save_interval_seconds = worker_count, save_interval_seconds
        self.mixture = WeightedDatasetMixture(recipe)
        self._data_digest = _compute_data_digest(self.mixture)
        saved_state = self._read_state()
        self.accelerator = Accelerator(
            cpu=not has_gpu,
            mixed_precision=_resolve_mixed_precision(recipe),
            kwargs_handlers=[DistributedDataParallelKwargs(gradient_as_bucket_view=True)],
        )
        if recipe.batch % (process_count := self.accelerator.num_processes):
            raise SettingsError(
                f"batch {recipe.batch} is not divisible by {process_count} processes"
            )
        set_seed(recipe.seed)
        torch.backends.cudnn.benchmark = True
        placement: Any = {"device": self.accelerator.device, "memory_format": torch.channels_last}
        self.network = create_network(recipe, load_weights=saved_state is None).to(**placement)
        self.ema = ModelEmaV3(self.network, decay=recipe.optimiser.average, use_warmup=True)
        self._distiller = None
        if recipe.teacher:
            teacher = load_named_network(recipe.teacher).to(**placement)
            self._distiller = Distiller(teacher, self.network)
        self.steps_per_epoch = max(self.mixture.epoch_size // recipe.batch, 1)
        self.step_count = self.steps_per_epoch * recipe.epochs
        optimizer = create_optimizer(self.network, recipe.optimiser)
        self._scheduler = create_scheduler(optimizer, recipe.optimiser, self.step_count)
        self._model, self._optimizer = self.accelerator.prepare(self.network.train(), optimizer)
        self._initial_network = None
        if recipe.retain and recipe.start_from:
            self._initial_network = load_named_network(recipe.start_from)
            freeze_batch_statistics(self.network)
        self.step, self.best_score = 0, -1.0
        if saved_state is not None:
            self.step, self.best_score = saved_state["step"], saved_state["best"]
            for name, component in self._get_stateful_components().items():
                if name in saved_state:
                    component.load_state_dict(saved_state[name])

    def train(self) -> Path:
        """Run the remaining steps, and return the path of the best checkpoint.

        Raises:
            RasodError: The loss is not finite.
        """
        if self.step >= self.step_count:
            logger.warning(
                "nothing to train: the run in %s is complete; choose another --out to train again",
                self.output_directory,
            )
        elif self.accelerator.is_main_process:
            self._train_with_logging()
        else:
            for batch, _ in self._iter_batches():
                self._train_step(batch)
        self.accelerator.wait_for_everyone()
        self.accelerator.end_training()
        return self.output_directory / "best.safetensors"

    def _train_with_logging(self) -> None:
        if self.step:
            logger.info(
                "resuming %s at step %d of %d", self.output_directory, self.step, self.step_count
            )
        remove_temporary_files(self.output_directory)
        # With this file first, a checkpoint without `state.pt` is never part of an unfinished run.
        self._write_state()
        save_time = log_time = time.monotonic()
        data_wait_seconds = 0.0
        with (
            SummaryWriter(self.output_directory, purge_step=self.step + 1) as writer,
            tqdm(total=self.step_count, initial=self.step, unit="step", mininterval=2) as progress,
        ):
            for batch, wait_seconds in self._iter_batches():
                losses = self._train_step(batch)
                progress.update()
                data_wait_seconds += wait_seconds
                is_epoch_end = self.step % self.steps_per_epoch == 0
                should_save = time.monotonic() - save_time > self._save_interval_seconds
                # Reading a loss waits for the GPU, so most steps do not.
                if is_epoch_end or should_save or self.step % _LOG_INTERVAL_STEPS == 0:
                    progress.set_postfix(loss=self._log_losses(writer, losses), refresh=False)
                    data_wait_fraction = data_wait_seconds / (time.monotonic() - log_time)
                    writer.add_scalar("data_share", data_wait_fraction, self.step)
                    log_time, data_wait_seconds = time.monotonic(), 0.0
                if is_epoch_end:
                    self._finish_epoch(writer)
                if is_epoch_end or should_save:
                    self._write_state()
                    save_time = time.monotonic()

    def _log_losses(self, writer: SummaryWriter, losses: dict[str, Tensor]) -> float:
        total_loss = torch.stack(list(losses.values())).sum()
        if not total_loss.isfinite():
            raise RasodError(
                f"the loss is {total_loss} at step {self.step}; "
                f"lower optimiser.rate, which is {self.recipe.optimiser.rate}"
            )
        for name, loss in losses.items():
            writer.add_scalar(f"loss/{name}", loss.item(), self.step)
        writer.add_scalar("rate", self._optimizer.param_groups[0]["lr"], self.step)
        return total_loss.item()

    def _iter_batches(self) -> Iterator[tuple[TrainingSample, float]]:
        """Yield this process's part of each remaining batch, and the seconds spent loading it."""
        batch_size, device = self.recipe.batch, self.accelerator.device
        rank, world_size = self.accelerator.process_index, self.accelerator.num_processes
        while self.step < self.step_count:
            epoch, first_step = divmod(self.step, self.steps_per_epoch)
            loader = DataLoader(
                EpochDataset(self.mixture, epoch, self.steps_per_epoch * batch_size),
                batch_sampler=[
                    list(range(step * batch_size + rank, (step + 1) * batch_size, world_size))
                    for step in range(first_step, self.steps_per_epoch)
                ],
                num_workers=self._worker_count,
                pin_memory=device.type == "cuda",
            )
            if self._worker_count:
                # Each worker uses one core, and OpenCV's thread pool does not survive a fork.
                cv2.setNumThreads(0)
            request_time = time.monotonic()
            for batch in loader:
                device_batch = TrainingSample(
                    *(tensor.to(device, non_blocking=True) for tensor in batch)
                )
                yield device_batch, time.monotonic() - request_time
                request_time = time.monotonic()

    def _train_step(self, batch: TrainingSample) -> dict[str, Tensor]:
        settings = self.recipe.optimiser
        self._scheduler.step_update(self.step)
        losses = self._compute_batch_losses(batch)
        self.accelerator.backward(torch.stack(list(losses.values())).sum())
        self.accelerator.unscale_gradients()
        if settings.clip_norm:
            torch.nn.utils.clip_grad_norm_(self.network.parameters(), settings.clip_norm)
        if settings.clip_value:
            torch.nn.utils.clip_grad_value_(self.network.parameters(), settings.clip_value)
        self._optimizer.step()
        self._optimizer.zero_grad()
        self.step += 1
        self.ema.update(self.network, self.step)
        return {name: loss.detach() for name, loss in losses.items()}

    def _compute_batch_losses(self, batch: TrainingSample) -> dict[str, Tensor]:
        settings, batch_size = self.recipe.loss, len(batch.rgb)
        if settings.consistency:
            batch = append_perturbed_copies(batch, self.step)
        if self._distiller is not None:
            with self.accelerator.autocast():
                batch = self._distiller.label_batch(batch)
        prediction = predict_batch(self._model, batch)
        losses = compute_losses(prediction, batch, settings, self.network.upsample_logits)
        if settings.consistency:
            logits = self.network.upsample_logits(prediction.logits.float(), batch.mask.shape[-1])
            consistency_loss = compute_consistency_loss(logits, batch_size, self.step)
            losses["consistency"] = settings.consistency * consistency_loss
        if self._distiller is not None and settings.features:
            losses["features"] = settings.features * self._distiller.compute_feature_loss()
        return losses

    def _finish_epoch(self, writer: SummaryWriter) -> None:
        epoch_count = self.step // self.steps_per_epoch
        network: Any = self.ema.module
        if self._initial_network is not None:
            network = interpolate_networks(network, self._initial_network, self.recipe.retain)
        info = ModelInfo(self.recipe.network, self.recipe.preprocessing)
        with self.accelerator.autocast():
            result = validate_network(network, self.mixture)
            if self.recipe.loss.gates:
                frames = select_calibration_frames(self.mixture.splits)
                input_sizes = self.recipe.get_input_sizes(epoch_count - 1)
                info = calibrate_model(network, info, frames, input_sizes)
        checkpoint = Checkpoint(network, info)
        checkpoint.save(self.output_directory / "last.safetensors")
        if result is None or result.score > self.best_score:
            checkpoint.save(self.output_directory / "best.safetensors")
        if result is not None:
            self.best_score = max(self.best_score, result.score)
            for path, s_measure in result.s_measures.items():
                writer.add_scalar(f"s_measure/{path}", s_measure, self.step)
            writer.add_images("samples", result.previews, self.step)
            scores = ", ".join(f"{path} {value:.4f}" for path, value in result.s_measures.items())
            logger.info("epoch %d: S-measure %s", epoch_count, scores)

    def _get_stateful_components(self) -> dict[str, Any]:
        """Return the objects saved in `state.pt`, under their stored keys."""
        components = {
            "network": self.network,
            "average": self.ema.module,
            "optimiser": self._optimizer,
            "scaler": self.accelerator.scaler,
        }
        return {name: value for name, value in components.items() if value is not None}

    def _write_state(self) -> None:
        components = self._get_stateful_components()
        state = {name: component.state_dict() for name, component in components.items()}
        state |= {
            "step": self.step,
            "best": self.best_score,
            "recipe": msgspec.json.encode(self.recipe),
            "data": self._data_digest,
        }
        # torch would report a failed write as a `RuntimeError` without the file or the cause.
        buffer = io.BytesIO()
        torch.save(state, buffer)
        with atomic_write(self.output_directory / "state.pt") as temporary_path:
            temporary_path.write_bytes(buffer.getbuffer())

    def _read_state(self) -> dict[str, Any] | None:
        directory = self.output_directory
        if not (directory / "state.pt").exists():
            if any(directory.glob("[!.]*.safetensors")):
                raise SettingsError(
                    f"{directory} contains checkpoints but no state.pt to resume from; "
                    "choose another --out"
                )
            return None
        try:
            state = torch.load(directory / "state.pt", map_location="cpu", weights_only=True)
            saved_recipe = msgspec.json.decode(state["recipe"], type=Recipe)
        except (RuntimeError, OSError, EOFError, LookupError, ValueError, pickle.UnpicklingError):
            raise SettingsError(
                f"{directory / 'state.pt'} is unreadable, so the run cannot resume; "
                "choose another --out"
            ) from None
        changed_keys = [
            key
            for key in find_changed_fields(saved_recipe, self.recipe)
            if key not in _RESUMABLE_KEYS
        ]
        if changed_keys:
            raise SettingsError(
                f"{directory} contains a run with different {', '.join(changed_keys)}; "
                "choose another --out"
            )
        if state["step"] and state.get("data", self._data_digest) != self._data_digest:
            raise SettingsError(
                f"{directory} contains a run on other frames or masks; choose another --out, and "
                f"to continue from its weights add --set start_from={directory}/best.safetensors"
            )
        return state


def _compute_data_digest(mixture: WeightedDatasetMixture) -> str:
    """Return a digest of the stems and mask file sizes, which a copy of the data preserves."""
    entries = [
        (frame.stem, frame.mask and frame.mask.stat().st_size)
        for split in mixture.splits
        for frame in (*split.training_frames, *split.validation_frames)
    ]
    return hashlib.sha256(ascii(entries).encode()).hexdigest()


def _resolve_mixed_precision(recipe: Recipe) -> str:
    if recipe.precision != "auto":
        return "no" if recipe.precision == "fp32" else recipe.precision
    if torch.cuda.is_available():
        return "bf16" if torch.cuda.is_bf16_supported(including_emulation=False) else "fp16"
    return "bf16" if torch.cpu._is_avx512_bf16_supported() else "no"
