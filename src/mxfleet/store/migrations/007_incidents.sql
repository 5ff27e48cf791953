-- The columns before `body` repeat those of its fields that queries need.
CREATE TABLE incidents (
    agent TEXT NOT NULL,
    id TEXT NOT NULL,
    lookup TEXT NOT NULL,
    room TEXT NOT NULL,
    state TEXT NOT NULL,
    opened_at REAL NOT NULL,
    changed_at REAL NOT NULL,
    due_at REAL,
    version INTEGER NOT NULL,
    body TEXT NOT NULL,
    PRIMARY KEY (agent, id)
);
CREATE INDEX incidents_by_key ON incidents (agent, lookup, opened_at);
CREATE INDEX incidents_by_state ON incidents (agent, state, room);
CREATE INDEX incidents_by_timer ON incidents (agent, due_at) WHERE due_at IS NOT NULL;
-- Unlike `history`, it still has the turns that retention has erased.
CREATE INDEX threads ON turns (agent, room, thread) WHERE thread <> '';
