"""Run by torchrun: train, then save this rank's parameters and its first batch."""

import sys
from pathlib import Path

import torch

from rasod_ros.training.recipe import load_recipe
from rasod_ros.training.trainer import Trainer

if __name__ == "__main__":
    dataset_path, output_path, *overrides = sys.argv[1:]
    trainer = Trainer(
        load_recipe("finetune", data=[dataset_path], overrides=overrides), Path(output_path)
    )
    result_path = Path(output_path) / f"rank{trainer.accelerator.process_index}.pt"
    first_batch, _ = next(trainer._iter_batches())
    initial_weights = torch.cat([parameter.flatten() for parameter in trainer.network.parameters()])
    trainer.train()
    weights = torch.cat([parameter.flatten() for parameter in trainer.network.parameters()])
    torch.save({"update": weights - initial_weights, "rgb": first_batch.rgb}, result_path)
