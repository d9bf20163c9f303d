"""The `rasod train` workflow: prepare the data, train, and export the result."""

from pathlib import Path

from rasod_ros.training.deployment import export_trained_model, print_score_comparison
from rasod_ros.training.preparation import check_dataset_alignment, extract_bags
from rasod_ros.training.recipe import Recipe
from rasod_ros.training.trainer import Trainer


def run_training(
    recipe: Recipe,
    output_directory: Path,
    *,
    worker_count: int | None,
    save_interval_seconds: float,
) -> None:
    """Run or resume `recipe`, and print the path of each resulting model, the checkpoint last.

    The arguments are those of `Trainer`. Raises `RasodError` if any step fails.
    """
    prepared_recipe = extract_bags(recipe, output_directory)
    for dataset in prepared_recipe.data:
        # Extraction has checked a bag already.
        if recipe.check_alignment and dataset in recipe.data:
            check_dataset_alignment(dataset)
    trainer = Trainer(
        prepared_recipe,
        output_directory,
        worker_count=worker_count,
        save_interval_seconds=save_interval_seconds,
    )
    checkpoint_path = trainer.train()
    if recipe.export and trainer.accelerator.is_main_process:
        model_path = export_trained_model(checkpoint_path, trainer.mixture)
        if recipe.start_from:
            print_score_comparison(model_path, trainer.mixture)
        print(f"Wrote {model_path}, which runs without torch")
    print(checkpoint_path)
