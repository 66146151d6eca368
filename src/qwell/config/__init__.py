"""The settings: declared once, checked on the way in, and recorded on the way out."""

from qwell.config.checking import checked, choices
from qwell.config.declared import (
    BATCH_LEARNERS,
    FIELDS,
    LISTS,
    Config,
    applies,
    is_code,
    keeps_frames,
    recorded,
)
from qwell.config.recording import (
    FILE_MODULE,
    UNRECORDED,
    code_name,
    last_name,
    name_of,
    parse_literal,
    storable,
)

__all__ = [
    "BATCH_LEARNERS",
    "FIELDS",
    "FILE_MODULE",
    "LISTS",
    "UNRECORDED",
    "Config",
    "applies",
    "checked",
    "choices",
    "code_name",
    "is_code",
    "keeps_frames",
    "last_name",
    "name_of",
    "parse_literal",
    "recorded",
    "storable",
]
