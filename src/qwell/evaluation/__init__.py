"""Playing episodes without learning: scores, baselines and data sets."""
