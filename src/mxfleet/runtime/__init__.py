"""Receives triggers, keeps their turns in order, and runs the steps that core/ chooses."""
