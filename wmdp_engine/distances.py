"""The Wasserstein distance between two kernels, for callers of the library."""

from scipy import sparse

from wmdp_engine.trusted.uncertainty.transport import Geometry, row_distances


def largest_distance(
    first: sparse.csr_array, second: sparse.csr_array, geometry: Geometry
) -> tuple[float, int]:
    """The largest of `row_distances`, and its row."""
    distances = row_distances(first, second, geometry)
    row = int(distances.argmax())
    return float(distances[row]), row
