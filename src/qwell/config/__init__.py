"""The settings: declared once, checked on the way in, and recorded on the way out."""

from qwell.config.checking import checked, choices
from qwell.config.declared import (
    BATCH_LEARNERS,
    ENV_ARGUMENTS,
    FIELDS,
    LISTS,
    Config,
    applies,
    flag_of,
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
    "ENV_ARGUMENTS",
    "FIELDS",
    "FILE_MODULE",
    "LISTS",
    "UNRECORDED",
    "Config",
    "applies",
    "checked",
    "choices",
    "code_name",
    "flag_of",
    "is_code",
    "keeps_frames",
    "last_name",
    "name_of",
    "parse_literal",
    "recorded",
    "storable",
]
