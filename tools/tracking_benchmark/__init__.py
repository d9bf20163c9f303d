"""Scores of the tracker on generated sequences and on videos.

Run `python -m tools.tracking_benchmark --help` in the repository's root.
"""
