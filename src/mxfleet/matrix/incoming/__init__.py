"""From the sync loop to triggers."""
