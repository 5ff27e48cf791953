"""Decides which launcher owns which agent."""
