"""Cells of states, boxes of cells, and the distances between them."""
