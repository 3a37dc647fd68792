"""Names for array types."""

from typing import Any

from numpy.typing import NDArray

# numpy's stubs lose the dtype through most operations, so these name the intent alone.
Vector = NDArray[Any]
Indices = NDArray[Any]
Mask = NDArray[Any]
Columns = dict[str, NDArray[Any]]
