"""A former name of `wmdp.audit.merkle`, which gives that very module."""

import sys

from wmdp.audit.merkle import *  # noqa: F403 (for type checkers)

sys.modules[__name__] = sys.modules["wmdp.audit.merkle"]
