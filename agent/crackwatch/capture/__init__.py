"""Frames from video files, photo folders and cameras, with their telemetry."""
