-- Control requests from operators to launchers, in the order of `number`.
CREATE TABLE wishes (
    agent TEXT NOT NULL,
    action TEXT NOT NULL,
    number INTEGER NOT NULL,
    PRIMARY KEY (agent, action)
) WITHOUT ROWID;
CREATE INDEX wishes_in_order ON wishes (number);

-- Heartbeats of launchers and their agents. A row is valid only while its launcher is alive.
CREATE TABLE launcher_reports (
    launcher TEXT PRIMARY KEY,
    body TEXT NOT NULL
) WITHOUT ROWID;
CREATE TABLE agent_reports (
    launcher TEXT NOT NULL,
    agent TEXT NOT NULL,
    body TEXT NOT NULL,
    PRIMARY KEY (launcher, agent)
) WITHOUT ROWID;

CREATE INDEX spending_by_day ON spending (day);
