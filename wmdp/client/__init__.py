"""The Python client of a wmdp server.

```python
from wmdp import Client

with Client("http://127.0.0.1:8000") as client:
    certificate = client.certify("inventory.json")
    client.policy(certificate.id).act({"stock": 3})
```
"""

from wmdp import LOCAL_SERVER
from wmdp.client.batches import BatchCalls
from wmdp.client.certificates import CertificateCalls
from wmdp.client.connection import FIRST_CONTACT_SECONDS, Reply, ServiceError
from wmdp.client.jobs import LONG_POLL_SECONDS, POLL_SECONDS, OnProgress, ProblemLike
from wmdp.client.removal import RemovalCalls
from wmdp.schemas import Batch, Dataset, Job
from wmdp_engine.trusted.documents.certificate import Certificate, Decision, SampleSize
from wmdp_engine.trusted.documents.policy import Policy
from wmdp_engine.trusted.documents.request import Problem
from wmdp_engine.trusted.errors import ProblemError

__all__ = [
    "FIRST_CONTACT_SECONDS",
    "LOCAL_SERVER",
    "LONG_POLL_SECONDS",
    "POLL_SECONDS",
    "Batch",
    "Certificate",
    "Client",
    "Dataset",
    "Decision",
    "Job",
    "OnProgress",
    "Policy",
    "Problem",
    "ProblemError",
    "ProblemLike",
    "Reply",
    "SampleSize",
    "ServiceError",
]


class Client(BatchCalls, CertificateCalls, RemovalCalls):
    """`server` and `api_key` default to WMDP_SERVER and WMDP_API_KEY.

    A request is repeated for up to `patience` seconds while the server is away or busy.
    Submissions carry an idempotency key, so that a repeat never makes a second job.
    """
