-- What operators have asked of the launchers, in the order of `number`.
CREATE TABLE wishes (
    agent TEXT NOT NULL,
    action TEXT NOT NULL,
    number INTEGER NOT NULL,
    PRIMARY KEY (agent, action)
) WITHOUT ROWID;
CREATE INDEX wishes_in_order ON wishes (number);

-- What launchers say of themselves and of their agents. It counts only while its writer lives.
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
