"""What an operator's commands do to a fleet."""
