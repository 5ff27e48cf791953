-- A run of file discovery.
CREATE TABLE discoveries (
    id TEXT PRIMARY KEY,
    agent TEXT NOT NULL,
    conversation TEXT NOT NULL,
    root TEXT NOT NULL,
    holder TEXT NOT NULL, -- The last process to take the run. Only it may write to the row.
    updated_at REAL NOT NULL,
    body TEXT NOT NULL
);
CREATE INDEX recent_discoveries ON discoveries (agent, updated_at);

CREATE TABLE discovery_stages (
    run TEXT NOT NULL REFERENCES discoveries (id),
    stage TEXT NOT NULL,
    body TEXT NOT NULL,
    PRIMARY KEY (run, stage)
);
