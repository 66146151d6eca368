"""Notices that the task or the user's code has changed since a run began.

A fingerprint records behaviour where it can, so a comment or a moved file is no change.
"""

from qwell.engine.fingerprint.stored import Fingerprint, refusal, unchanged_seeds

__all__ = ["Fingerprint", "refusal", "unchanged_seeds"]
