"""The named algorithms, in named.py, and the front end that turns keywords into algorithms."""

from qwell.presets.named import *
