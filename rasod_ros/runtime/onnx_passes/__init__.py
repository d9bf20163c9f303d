"""ONNX rewrites that specialize an exported model for one runtime, input size and precision.

The passes need no torch. Importing onnx takes up to a second, so a backend imports them only on a
cache miss.
"""

# The `source_paths` of every cache entry that is compiled from a rewritten graph.
ONNX_PASS_SOURCE_PATHS = ("runtime/onnx_passes",)
