"""Per-image operations: decoding, normalization, undistortion, alignment and resizing."""
