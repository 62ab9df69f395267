"""Places frames on the surface."""
