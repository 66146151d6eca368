"""The agent that is shipped."""

from qwell.agent.files import Origin
from qwell.agent.trained import Agent, load

__all__ = ["Agent", "Origin", "load"]
