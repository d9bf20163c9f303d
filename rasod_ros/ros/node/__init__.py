"""The deployed lifecycle node."""
