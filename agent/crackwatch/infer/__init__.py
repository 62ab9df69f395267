"""Runs the networks."""
