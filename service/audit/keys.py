"""A former name of `wmdp.audit.keys`, which gives that very module."""

import sys

from wmdp.audit.keys import *  # noqa: F403 (for type checkers)

sys.modules[__name__] = sys.modules["wmdp.audit.keys"]
