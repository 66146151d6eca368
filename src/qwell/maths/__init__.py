"""The mathematics, as pure functions that know nothing of networks or environments."""
