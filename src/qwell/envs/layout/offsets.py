"""What to subtract from large values, such as dates, so that float32 keeps their differences."""

import numpy as np

LARGE = 2**20  # from here on, float32 cannot tell tenths apart
MOST_WIDTHS = 10_000  # a range this many of its widths from zero keeps three digits in float32


def offsets_for(low: np.ndarray, high: np.ndarray) -> np.ndarray:
    """The offset of each range: its end nearer to zero if it is far from zero, and else 0.

    No value in the range exceeds twice that end, so subtracting it and adding it back are exact.
    """
    nearer = np.clip(0, low, high)
    width = np.maximum(high - nearer, nearer - low)  # high − low, which could overflow around zero
    is_large = (np.abs(nearer) >= LARGE) & (np.abs(nearer) >= width)
    is_narrow = (width > 0) & (np.abs(nearer) / MOST_WIDTHS > width)
    return np.where(is_large | is_narrow, nearer, 0.0)
