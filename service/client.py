"""A former name of `wmdp.client`, which gives that very module."""

import sys

from wmdp.client import *  # noqa: F403 (for type checkers)

sys.modules[__name__] = sys.modules["wmdp.client"]
