"""Works on incidents: their timers, and what the chat commands about them share."""
