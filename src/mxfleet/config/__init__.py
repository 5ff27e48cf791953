"""Loads a fleet's folder into core values, or into errors that say what to fix."""

from mxfleet.config.fleet import Fleet, load_fleet
from mxfleet.config.problems import ConfigError, Problem

__all__ = ["ConfigError", "Fleet", "Problem", "load_fleet"]
