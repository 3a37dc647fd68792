"""The bounds of a fixed number of steps, each found by going backward from the last."""
