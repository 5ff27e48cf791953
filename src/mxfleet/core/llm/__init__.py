"""Builds what a model is sent, and limits its tool loop."""
