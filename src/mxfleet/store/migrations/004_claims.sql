-- Which agent ran a line on a host for a message. The key is a hash, so retention leaves no text.
CREATE TABLE claims (
    hash TEXT PRIMARY KEY,
    agent TEXT NOT NULL
) WITHOUT ROWID;
