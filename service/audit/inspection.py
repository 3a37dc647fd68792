"""A former name of `wmdp.audit.inspection`, which gives that very module."""

import sys

from wmdp.audit.inspection import *  # noqa: F403 (for type checkers)

sys.modules[__name__] = sys.modules["wmdp.audit.inspection"]
