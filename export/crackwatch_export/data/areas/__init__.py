"""Training samples for the area model: damage, steel and surroundings, real or drawn."""
