"""The named algorithms, and the front end that turns keywords into algorithms."""

from qwell.presets.named import *
