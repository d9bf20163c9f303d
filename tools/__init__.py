"""Maintainer scripts. Run one as `python -m tools.NAME`."""
