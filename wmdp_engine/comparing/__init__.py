"""The certified policy beside a baseline: a guaranteed improvement, and a replay of both."""
