"""Bundles that are changed, then signed and logged afresh, so that only the mathematics can fail.

forgery = Forgery.of_golden("discrete")       # a released format
forgery = Forgery.of_result(certify(problem)) # today's format
forgery.array("witness/lower", lambda lower: lower + 1)
assert forgery.is_rejected().name == "bounds"
"""

import copy
import io
import json
from functools import cache
from pathlib import Path
from uuid import uuid4

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from service.audit import bundle, merkle
from service.audit.envelopes import sign
from service.audit.keys import Signer
from service.audit.records import (
    Checkpoint,
    Entry,
    InclusionProof,
    Outcome,
    Statement,
    digest,
    encode,
)
from service.audit.verification import verify_bundle
from tests.service.audit.bundles import payload, unzipped, zipped
from tests.service.audit.problems import PROBLEMS
from wmdp_engine import certify
from wmdp_engine.packing import to_npy
from wmdp_engine.trusted.documents.archive import from_npy
from wmdp_engine.trusted.verify import STEPS

GOLDEN = Path(__file__).with_name("golden")
SIGNER = Signer(Ed25519PrivateKey.generate(), Path("never written"))
TIME = "2030-01-01T00:00:00.000000Z"


class Forgery:
    """`certificate`, as JSON, and `files`, as bytes by name, are copies that may be changed."""

    def __init__(self, certificate, files):
        self.certificate, self.files = copy.deepcopy(certificate), dict(files)

    @classmethod
    def of_bundle(cls, content):
        files = unzipped(content)
        signed = {name: file for name, file in files.items() if name not in bundle.SEALS}
        return cls(payload(files[bundle.ENVELOPE])["certificate"], signed)

    @classmethod
    def of_golden(cls, name):
        return cls.of_bundle((GOLDEN / f"{name}.zip").read_bytes())

    @classmethod
    def of_result(cls, result):
        """From what `wmdp_engine.certify` returns."""
        certificate = result.certificate.model_dump(mode="json", exclude={"revocation", "erasure"})
        return cls(certificate | {"id": uuid4().hex, "issued_at": TIME}, result.files)

    @classmethod
    def of_problem(cls, name):
        """One of PROBLEMS, which each process certifies once."""
        return cls.of_result(_certified(name))

    def array(self, name, change):
        self.files[f"{name}.npy"] = to_npy(change(from_npy(self.files[f"{name}.npy"]).copy()))

    def document(self, name, change):
        change(document := json.loads(self.files[f"{name}.json"]))
        self.files[f"{name}.json"] = encode(document)

    def bound(self, method):
        return next(bound for bound in self.certificate["bounds"] if bound["method"] == method)

    def signed(self):
        """The bundle's zip, signed by SIGNER, as the one entry of a log."""
        digests = {name: digest(content) for name, content in self.files.items()}
        self.certificate["problem_digest"] = digests["problem.json"]
        self.certificate["policy_digest"] = digests["policy.json"]
        envelope = sign(SIGNER, Statement(certificate=self.certificate, files=digests))
        outcome = Outcome(
            job_id="forged",
            status="succeeded",
            submitted_at=TIME,
            submitted_by=None,
            request_digest=digests["problem.json"],
            certificate_id=self.certificate["id"],
            envelope_digest=digest(envelope),
        )
        leaf = encode(Entry(format=1, index=0, time=TIME, event=outcome))
        head = Checkpoint(size=1, root=merkle.leaf_hash(leaf).hex(), time=TIME)
        proof = encode(InclusionProof(index=0, size=1, path=[]))
        seals = bundle.seals(envelope, bundle.Receipt(leaf, proof, sign(SIGNER, head)), None)
        return zipped(self.files | seals)

    def verify(self):
        return verify_bundle(io.BytesIO(self.signed()), [SIGNER.public])

    def is_rejected(self):
        """The failed check, which comes after the signature, the digests and the log have held."""
        (failed,) = [check for check in self.verify().checks if not check.passed] or [None]
        assert failed, "the forgery was accepted"
        assert failed.name in STEPS
        return failed


@cache
def _certified(name):
    return certify(PROBLEMS[name])
