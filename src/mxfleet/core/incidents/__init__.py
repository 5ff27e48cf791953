"""What happens to an incident: its pages, its acknowledgement, its silence and its end."""
