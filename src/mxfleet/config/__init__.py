"""Turns a fleet's folder into core values, or into problems that say what to mend."""

from mxfleet.config.fleet import Fleet, load_fleet
from mxfleet.config.problems import ConfigError, Problem

__all__ = ["ConfigError", "Fleet", "Problem", "load_fleet"]
