"""Makes the timeline of an incident from its events, the audit log and the journal."""
