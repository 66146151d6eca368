from qwell.studies.tuning import tune

__all__ = ["tune"]
