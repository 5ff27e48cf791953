"""From posts to events, at the rate that the homeserver allows."""
