"""The ways of stepping many copies of an environment from Python."""
