"""A former name of `wmdp.audit.records`, which gives that very module."""

import sys

from wmdp.audit.records import *  # noqa: F403 (for type checkers)

sys.modules[__name__] = sys.modules["wmdp.audit.records"]
