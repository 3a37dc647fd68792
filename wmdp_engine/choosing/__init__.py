"""Untrusted choices: recipes, limits on size, and tests of the assumptions."""
