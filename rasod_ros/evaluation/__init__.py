"""Scoring of models and of existing saliency maps: metrics, thresholds and reports."""
