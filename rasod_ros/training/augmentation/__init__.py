"""Random transforms, simulated thermal images and simulated camera faults for training."""
