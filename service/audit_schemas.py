"""A former name of `wmdp.audit_schemas`, which gives that very module."""

import sys

from wmdp.audit_schemas import *  # noqa: F403 (for type checkers)

sys.modules[__name__] = sys.modules["wmdp.audit_schemas"]
