"""Signatures, Merkle proofs and bundles: functions on bytes, with no database or network."""
