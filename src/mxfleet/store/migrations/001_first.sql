-- The inbox. A row is one trigger, with the plan that was made for it on arrival.
CREATE TABLE turns (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    agent TEXT NOT NULL,
    trigger_id TEXT NOT NULL,
    channel TEXT NOT NULL,
    room TEXT NOT NULL,
    thread TEXT NOT NULL,
    received_at REAL NOT NULL,
    opening TEXT, -- The trigger and the plan. Retention erases it and keeps the row against replays.
    open INTEGER NOT NULL DEFAULT 1,
    remembered INTEGER NOT NULL, -- Whether it is part of its conversation's history.
    attempts INTEGER NOT NULL DEFAULT 0,
    UNIQUE (agent, trigger_id)
);
CREATE INDEX open_turns ON turns (agent, id) WHERE open = 1;
CREATE INDEX history ON turns (agent, room, thread, id) WHERE remembered = 1;
CREATE INDEX unerased ON turns (agent, received_at) WHERE opening IS NOT NULL;

-- The journal.
CREATE TABLE entries (
    turn INTEGER NOT NULL REFERENCES turns (id),
    position INTEGER NOT NULL,
    kind TEXT NOT NULL,
    body TEXT NOT NULL,
    PRIMARY KEY (turn, position)
) WITHOUT ROWID;
CREATE INDEX summaries ON entries (turn) WHERE kind = 'Summarised';

-- Two tables derived from the journal, which are kept after retention erases it.
CREATE TABLE approval_codes (
    code TEXT PRIMARY KEY,
    agent TEXT NOT NULL
);
CREATE TABLE spending (
    agent TEXT NOT NULL,
    day TEXT NOT NULL,
    person TEXT NOT NULL,
    tokens INTEGER NOT NULL,
    usd REAL NOT NULL,
    unpriced INTEGER NOT NULL,
    PRIMARY KEY (agent, day, person)
);

-- Key-value state, such as a sync cursor, a session or a schedule's last run.
CREATE TABLE notes (
    agent TEXT NOT NULL,
    name TEXT NOT NULL,
    value TEXT NOT NULL,
    PRIMARY KEY (agent, name)
) WITHOUT ROWID;

CREATE TABLE identities (
    person TEXT PRIMARY KEY,
    pinned_key TEXT NOT NULL,
    seen_key TEXT NOT NULL
);

CREATE TABLE audit (
    number INTEGER PRIMARY KEY,
    record TEXT NOT NULL,
    hash TEXT NOT NULL
);
-- The last entry, stored separately so that deleting rows from the end is detected.
CREATE TABLE audit_head (
    number INTEGER NOT NULL,
    hash TEXT NOT NULL
);
INSERT INTO audit_head VALUES (0, '');

-- Who owns which agent, where launchers share a database. A lease lasts as long as its launcher.
CREATE TABLE launchers (
    id TEXT PRIMARY KEY,
    offers TEXT NOT NULL, -- The agents that it can run, as JSON.
    expires_at REAL NOT NULL -- By the server's clock.
);
CREATE TABLE leases (
    agent TEXT PRIMARY KEY,
    launcher TEXT NOT NULL,
    token TEXT NOT NULL
);
