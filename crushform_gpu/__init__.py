"""Vehicle damage for whole fleets."""
