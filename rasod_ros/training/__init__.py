"""Training and fine-tuning: recipes, datasets, losses, the trainer and calibration."""
