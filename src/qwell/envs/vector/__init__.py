"""Vector environments: the ways of stepping many environments together from Python."""
