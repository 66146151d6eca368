"""Where experience waits to be learnt from, and how it is drawn."""
