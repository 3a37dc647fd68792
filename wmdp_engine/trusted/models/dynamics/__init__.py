"""Known equations, with noise that is sampled or declared."""
