"""A former name of `wmdp.schemas`, which gives that very module."""

import sys

from wmdp.schemas import *  # noqa: F403 (for type checkers)

sys.modules[__name__] = sys.modules["wmdp.schemas"]
