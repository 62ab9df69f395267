"""Generated concrete and simulated flights, with their ground truth."""
