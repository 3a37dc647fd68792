"""A former name of `wmdp.audit.envelopes`, which gives that very module."""

import sys

from wmdp.audit.envelopes import *  # noqa: F403 (for type checkers)

sys.modules[__name__] = sys.modules["wmdp.audit.envelopes"]
