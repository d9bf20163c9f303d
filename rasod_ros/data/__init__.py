"""Frame sources (image datasets, videos, bags, the synthetic scene) and fault injection."""
