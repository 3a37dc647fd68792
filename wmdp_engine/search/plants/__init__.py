"""The search for a plant: its grid, a smooth value, a policy, and the vectors of its bounds."""
