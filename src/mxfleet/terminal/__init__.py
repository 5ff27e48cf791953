"""`mxfleet chat`: runs an agent's usual turns, gate and journal, with a terminal as the `Chat`."""
