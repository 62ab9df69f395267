"""Measures the models on labelled photographs."""
