"""A former name of `wmdp.audit.bundle`, which gives that very module."""

import sys

from wmdp.audit.bundle import *  # noqa: F403 (for type checkers)

sys.modules[__name__] = sys.modules["wmdp.audit.bundle"]
