"""A single inference: `Detector`, `Result`, model files, export and the backends."""
