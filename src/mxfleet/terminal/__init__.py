"""`mxfleet chat`: the same turns, gate and journal, with a terminal as the `Chat`."""
