"""What stands behind the public calls: settings, one run to its end, and many runs at once."""
