"""What a graph shows: its query, its time range and the series that matter."""
