"""A former name of `wmdp.audit.verification`, which gives that very module."""

import sys

from wmdp.audit.verification import *  # noqa: F403 (for type checkers)

sys.modules[__name__] = sys.modules["wmdp.audit.verification"]
