"""A former name of `wmdp.audit.replay`, which gives that very module."""

import sys

from wmdp.audit.replay import *  # noqa: F403 (for type checkers)

sys.modules[__name__] = sys.modules["wmdp.audit.replay"]
