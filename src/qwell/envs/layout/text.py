"""Text in an observation as a row of flags, by feature hashing, which needs no vocabulary."""

import hashlib
import itertools

import numpy as np
from gymnasium import spaces

WORD_COLUMNS, WHOLE_BYTES = 64, 2
MOST_REMEMBERED = 10_000
FLAGS = spaces.Box(0, 1, (WORD_COLUMNS + 8 * WHOLE_BYTES,), np.int8)


def _digest(text: str) -> np.ndarray:
    return np.frombuffer(hashlib.sha256(text.encode()).digest(), np.uint8)


def flags_of(text: str) -> np.ndarray:
    """Words are shared among texts, their pairs keep the order, and the whole tells texts apart."""
    words = text.split()
    tokens = [*words, *map(" ".join, itertools.pairwise(words))]
    flags = np.zeros(FLAGS.shape, np.int8)
    flags[[_digest(token)[0] % WORD_COLUMNS for token in tokens]] = 1
    flags[WORD_COLUMNS:] = np.unpackbits(_digest(text)[:WHOLE_BYTES])
    return flags


class TextCodec:
    """It remembers the texts that it has met, to be quick and to give them back to a rule."""

    def __init__(self) -> None:
        self._flags: dict[str, np.ndarray] = {}
        self._texts: dict[bytes, str] = {}

    def encode(self, text: object) -> np.ndarray:
        """A batch of texts gives a row each."""
        if not isinstance(text, str):
            if not isinstance(text, tuple | list | np.ndarray):
                raise TypeError
            return np.array([self.encode(each) for each in text])
        if text not in self._flags:
            if len(self._flags) == MOST_REMEMBERED:
                self._flags, self._texts = {}, {}
            self._flags[text] = flags_of(text)
            self._texts[self._flags[text].tobytes()] = text
        return self._flags[text]

    def decode(self, flags: np.ndarray) -> str:
        return self._texts.get(flags.astype(np.int8).tobytes(), "")
