"""From crack probabilities to counted, measured cracks."""
