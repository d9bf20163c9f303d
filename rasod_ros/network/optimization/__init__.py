"""Rewrites of the network that reduce inference latency and preserve its outputs."""
