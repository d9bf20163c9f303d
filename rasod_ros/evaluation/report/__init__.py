"""Evaluation results as text tables, JSON and an HTML page."""
