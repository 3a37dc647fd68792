"""The REST service and the `wmdp` command. Programs import `wmdp`, never this package."""

from wmdp import LOCAL_SERVER as LOCAL_SERVER
