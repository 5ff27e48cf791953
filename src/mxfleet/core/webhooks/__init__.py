"""Turns a webhook's body into turns."""
