"""The fleet's durable state: the inbox, the journal and the audit log, in one database."""
