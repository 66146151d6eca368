from qwell.studies.comparing import ablate, compare

__all__ = ["ablate", "compare"]
