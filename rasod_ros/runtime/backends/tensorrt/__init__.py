"""Building and running engines with TensorRT 10.3 or later, or with TensorRT-RTX."""
