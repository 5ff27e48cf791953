"""Chooses the next step of a turn from its plan and its journal."""
