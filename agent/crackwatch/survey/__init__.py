"""The survey on disk, and the views of it."""
