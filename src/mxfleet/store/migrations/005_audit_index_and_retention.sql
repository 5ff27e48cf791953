-- What `audit` and `!audit` search by. Opening the database fills it: see audit_index.py.
CREATE TABLE audit_index (
    number INTEGER PRIMARY KEY,
    at REAL, -- NULL, like the rest, if the record cannot be read.
    agent INTEGER,
    actor INTEGER,
    requester INTEGER,
    target INTEGER,
    room INTEGER,
    outcome INTEGER,
    ssh INTEGER
);
CREATE INDEX audit_by_time ON audit_index (at, number);
CREATE INDEX audit_by_agent ON audit_index (agent, number);
CREATE INDEX audit_by_actor ON audit_index (actor, number);
CREATE INDEX audit_by_requester ON audit_index (requester, number) WHERE requester IS NOT NULL;
CREATE INDEX audit_by_target ON audit_index (target, number);
CREATE INDEX audit_by_room ON audit_index (room, number);
CREATE INDEX audit_by_host ON audit_index (agent, outcome, ssh, target, room, number)
    WHERE outcome = 1 AND ssh = 1;

DROP INDEX open_turns;
CREATE INDEX open_turns ON turns (agent, channel, id) WHERE open = 1;
CREATE INDEX erased ON turns (agent, received_at) WHERE opening IS NULL;

-- When the turn that created the row arrived. Existing rows get the latest possible time.
ALTER TABLE claims ADD COLUMN received_at REAL;
UPDATE claims SET received_at = (SELECT max(received_at) FROM turns);
CREATE INDEX claims_by_age ON claims (agent, received_at);
ALTER TABLE approval_codes ADD COLUMN received_at REAL;
UPDATE approval_codes SET received_at = (SELECT max(received_at) FROM turns);
CREATE INDEX codes_by_age ON approval_codes (agent, received_at);
