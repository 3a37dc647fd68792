"""When a certificate may say `use`. It reads only figures that the check confirms."""

from wmdp_engine.trusted.conventions import ACCEPTED_CHANCE, ACCEPTED_SHARE
from wmdp_engine.trusted.documents.certificate import Certificate


def accepted_loss(certificate: Certificate) -> float:
    """What stands for a target where the problem has none."""
    if certificate.loss_unit == "probability":
        return ACCEPTED_CHANCE
    return ACCEPTED_SHARE * abs(certificate.value.estimate)


def usable(certificate: Certificate) -> bool:
    doubted = any(each.status == "doubted" for each in certificate.assumptions)
    if doubted or (certificate.limits and certificate.limits.status != "met"):
        return False
    if certificate.target:
        return certificate.target == "met"
    return certificate.optimal or certificate.loss_bound <= accepted_loss(certificate)
