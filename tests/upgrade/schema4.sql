-- A database that the first release wrote. ADDRESS stands for the hosts' user@host:port.
BEGIN TRANSACTION;
CREATE TABLE agent_reports (
    launcher TEXT NOT NULL,
    agent TEXT NOT NULL,
    body TEXT NOT NULL,
    PRIMARY KEY (launcher, agent)
) WITHOUT ROWID;
CREATE TABLE approval_codes (
    code TEXT PRIMARY KEY,
    agent TEXT NOT NULL
);
INSERT INTO "approval_codes" VALUES('nzx823','ops');
CREATE TABLE audit (
    number INTEGER PRIMARY KEY,
    record TEXT NOT NULL,
    hash TEXT NOT NULL
);
INSERT INTO "audit" VALUES(1,'{"time":"2026-12-26T10:37:49.591+00:00","agent":"ops","event":"requested","user":"@ana:test.local","target":"web1","command":"echo quick","tool":"ssh","device":"","room":"!room","trigger":"$1","by_model":false,"approvers":[],"status":null,"exit_code":null,"duration":null,"reason":""}','5a7a5629969bbc23da0d7e8baa2605f502cf6d35ebe0aba4ef25457a5ab301be');
INSERT INTO "audit" VALUES(2,'{"time":"2026-12-26T10:37:49.591+00:00","agent":"ops","event":"requested","user":"@ana:test.local","target":"web2","command":"echo quick","tool":"ssh","device":"","room":"!room","trigger":"$1","by_model":false,"approvers":[],"status":null,"exit_code":null,"duration":null,"reason":""}','e318800092faeb25c4b12051b74bb14853184cf311d6a31417b324ee9cc69648');
INSERT INTO "audit" VALUES(3,'{"time":"2026-12-26T10:37:49.591+00:00","agent":"ops","event":"started","user":"@ana:test.local","target":"web1","command":"echo quick","tool":"ssh","device":"","room":"!room","trigger":"$1","by_model":false,"approvers":[],"status":null,"exit_code":null,"duration":null,"reason":""}','ce2fe8907181a140c829bd1337c57c51be7a21825936c9632218e5a8bb620cf0');
INSERT INTO "audit" VALUES(4,'{"time":"2026-12-26T10:37:49.591+00:00","agent":"ops","event":"started","user":"@ana:test.local","target":"web2","command":"echo quick","tool":"ssh","device":"","room":"!room","trigger":"$1","by_model":false,"approvers":[],"status":null,"exit_code":null,"duration":null,"reason":""}','67a7373289f9409c1b074c3aab1c830cdebea34952b14e537601b714bec44271');
INSERT INTO "audit" VALUES(5,'{"time":"2026-12-26T10:37:50.067+00:00","agent":"ops","event":"finished","user":"@ana:test.local","target":"web1","command":"echo quick","tool":"ssh","device":"","room":"!room","trigger":"$1","by_model":false,"approvers":[],"status":"ok","exit_code":0,"duration":0.155,"reason":""}','c17df45eae07b5e5bd1dcdd1c2377cbbf647fa209e6cc8f8222c7868094cade1');
INSERT INTO "audit" VALUES(6,'{"time":"2026-12-26T10:37:50.067+00:00","agent":"ops","event":"finished","user":"@ana:test.local","target":"web2","command":"echo quick","tool":"ssh","device":"","room":"!room","trigger":"$1","by_model":false,"approvers":[],"status":"ok","exit_code":0,"duration":0.185,"reason":""}','cb668f5b95e99a9b195faa3432567031553074441e3cbfe41b254a60e30681d5');
INSERT INTO "audit" VALUES(7,'{"time":"2026-12-26T10:37:50.091+00:00","agent":"ops","event":"requested","user":"@ana:test.local","target":"web1","command":"echo hello","tool":"ssh","device":"","room":"!room","trigger":"$2","by_model":false,"approvers":[],"status":null,"exit_code":null,"duration":null,"reason":""}','67882719a514ceb2216c1f6c201e11f8c48ca26458f7527bda5eec402fafe68d');
INSERT INTO "audit" VALUES(8,'{"time":"2026-12-26T10:37:50.091+00:00","agent":"ops","event":"requested","user":"@ana:test.local","target":"web2","command":"echo hello","tool":"ssh","device":"","room":"!room","trigger":"$2","by_model":false,"approvers":[],"status":null,"exit_code":null,"duration":null,"reason":""}','1fc9dc567ed9a6baaea30203b35282ad14cde070c285b343bff3a821f633e3db');
INSERT INTO "audit" VALUES(9,'{"time":"2026-12-26T10:37:50.114+00:00","agent":"ops","event":"requested","user":"@bo:test.local","target":"web1","command":"sleep 9","tool":"ssh","device":"","room":"!room","trigger":"$3","by_model":false,"approvers":[],"status":null,"exit_code":null,"duration":null,"reason":""}','03fe4014748f04a0d4890557de5bd56f9a79b48ef72ba326fe0bd2306d000c54');
INSERT INTO "audit" VALUES(10,'{"time":"2026-12-26T10:37:50.114+00:00","agent":"ops","event":"requested","user":"@bo:test.local","target":"web2","command":"sleep 9","tool":"ssh","device":"","room":"!room","trigger":"$3","by_model":false,"approvers":[],"status":null,"exit_code":null,"duration":null,"reason":""}','b7e40f339b4a51d4538b85e4cfa2c563388c9c7991ea4d34c670af8b06ba88df');
INSERT INTO "audit" VALUES(11,'{"time":"2026-12-26T10:37:50.114+00:00","agent":"ops","event":"started","user":"@bo:test.local","target":"web1","command":"sleep 9","tool":"ssh","device":"","room":"!room","trigger":"$3","by_model":false,"approvers":[],"status":null,"exit_code":null,"duration":null,"reason":""}','a370aee5828345f66c3f021f9215aab3846b44c05bef6175ba8712c16714732d');
INSERT INTO "audit" VALUES(12,'{"time":"2026-12-26T10:37:50.114+00:00","agent":"ops","event":"started","user":"@bo:test.local","target":"web2","command":"sleep 9","tool":"ssh","device":"","room":"!room","trigger":"$3","by_model":false,"approvers":[],"status":null,"exit_code":null,"duration":null,"reason":""}','bf7d077deb6c7a0ae0e6948aa98092f50cc7216702b1056a89d358694e8572d9');
CREATE TABLE audit_head (
    number INTEGER NOT NULL,
    hash TEXT NOT NULL
);
INSERT INTO "audit_head" VALUES(12,'bf7d077deb6c7a0ae0e6948aa98092f50cc7216702b1056a89d358694e8572d9');
CREATE TABLE claims (
    hash TEXT PRIMARY KEY,
    agent TEXT NOT NULL
) WITHOUT ROWID;
INSERT INTO "claims" VALUES('00221236d48612423aa5ffc950bf0f9c0521acb5842b6fbe56c3160ef7ba5644','ops');
INSERT INTO "claims" VALUES('0a1be96c1fa808f6baec69a2303035f7532f517563777a628a2dbbdfbc55965d','ops');
CREATE TABLE discoveries (
    id TEXT PRIMARY KEY,
    agent TEXT NOT NULL,
    conversation TEXT NOT NULL,
    root TEXT NOT NULL,
    holder TEXT NOT NULL, -- Whoever took it up last. Nobody else may write to it.
    updated_at REAL NOT NULL,
    body TEXT NOT NULL
);
CREATE TABLE discovery_stages (
    run TEXT NOT NULL REFERENCES discoveries (id),
    stage TEXT NOT NULL,
    body TEXT NOT NULL,
    PRIMARY KEY (run, stage)
);
CREATE TABLE entries (
    turn INTEGER NOT NULL REFERENCES turns (id),
    position INTEGER NOT NULL,
    kind TEXT NOT NULL,
    body TEXT NOT NULL,
    PRIMARY KEY (turn, position)
) WITHOUT ROWID;
INSERT INTO "entries" VALUES(1,0,'Started','{"place":"0","job":{"tool":"ssh","line":"echo quick","arguments":{},"hosts":[{"name":"web1","address":"ADDRESS"},{"name":"web2","address":"ADDRESS"}],"read_only":false,"timeout":60,"parallel":8,"audited":true,"proposal":null,"origin":""}}');
INSERT INTO "entries" VALUES(1,1,'Ended','{"place":"0","outcome":{"status":"ok","text":"","why":"","hosts":[{"host":"web1","status":"ok","exit_code":0,"output":"quick","why":"","seconds":0.15452681299939286},{"host":"web2","status":"ok","exit_code":0,"output":"quick","why":"","seconds":0.1847309859995221}],"is_markdown":false},"job":{"tool":"ssh","line":"echo quick","arguments":{},"hosts":[{"name":"web1","address":"ADDRESS"},{"name":"web2","address":"ADDRESS"}],"read_only":false,"timeout":60,"parallel":8,"audited":true,"proposal":null,"origin":""},"at":1798281470.0679123,"seconds":0.474104642868042}');
INSERT INTO "entries" VALUES(1,2,'Said','{"place":"0","event":"1f4be137ac5c43377c2c9f00e28aa1f7"}');
INSERT INTO "entries" VALUES(2,0,'Requested','{"place":"0","code":"nzx823","job":{"tool":"ssh","line":"echo hello","arguments":{},"hosts":[{"name":"web1","address":"ADDRESS"},{"name":"web2","address":"ADDRESS"}],"read_only":false,"timeout":60,"parallel":8,"audited":true,"proposal":null,"origin":""},"approval":{"count":1,"by":["@ana:test.local","@bo:test.local"],"expires":600},"expires_at":1798282070.0911086}');
INSERT INTO "entries" VALUES(2,1,'Said','{"place":"0?","event":"8937b33b6264cdaf4f7c9e15ce9874de"}');
INSERT INTO "entries" VALUES(3,0,'Started','{"place":"0","job":{"tool":"ssh","line":"sleep 9","arguments":{},"hosts":[{"name":"web1","address":"ADDRESS"},{"name":"web2","address":"ADDRESS"}],"read_only":false,"timeout":60,"parallel":8,"audited":true,"proposal":null,"origin":""}}');
CREATE TABLE identities (
    person TEXT PRIMARY KEY,
    pinned_key TEXT NOT NULL,
    seen_key TEXT NOT NULL
);
CREATE TABLE launcher_reports (
    launcher TEXT PRIMARY KEY,
    body TEXT NOT NULL
) WITHOUT ROWID;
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
CREATE TABLE notes (
    agent TEXT NOT NULL,
    name TEXT NOT NULL,
    value TEXT NOT NULL,
    PRIMARY KEY (agent, name)
) WITHOUT ROWID;
CREATE TABLE spending (
    agent TEXT NOT NULL,
    day TEXT NOT NULL,
    person TEXT NOT NULL,
    tokens INTEGER NOT NULL,
    usd REAL NOT NULL,
    unpriced INTEGER NOT NULL,
    PRIMARY KEY (agent, day, person)
);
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
INSERT INTO "turns" VALUES(1,'ops','$1','matrix','!room','',1.79828146958817648888e+09,'[["Message",{"id":"$1","conversation":{"room":"!room","thread":""},"sender":{"user":"@ana:test.local","name":"","device":"","device_key":"","power_level":0},"sent_at":1798281469.5790482,"text":"!quick web","direct":true,"mentions":[],"opens_with":[],"bots":[],"reply_to":"","attachment":null,"via":[]}],["ToolCall",{"tool":"ssh","arguments":{"target":"web","name":"quick","words":""},"id":"","unparsed":""}]]',0,1,0);
INSERT INTO "turns" VALUES(2,'ops','$2','matrix','!room','',1.79828147008616209033e+09,'[["Message",{"id":"$2","conversation":{"room":"!room","thread":""},"sender":{"user":"@ana:test.local","name":"","device":"","device_key":"","power_level":0},"sent_at":1798281470.0858128,"text":"!greet web hello","direct":true,"mentions":[],"opens_with":[],"bots":[],"reply_to":"","attachment":null,"via":[]}],["ToolCall",{"tool":"ssh","arguments":{"target":"web","name":"greet","words":"hello"},"id":"","unparsed":""}]]',1,1,0);
INSERT INTO "turns" VALUES(3,'ops','$3','matrix','!room','',1.7982814701012563705e+09,'[["Message",{"id":"$3","conversation":{"room":"!room","thread":""},"sender":{"user":"@bo:test.local","name":"","device":"","device_key":"","power_level":0},"sent_at":1798281470.100958,"text":"!slow web","direct":true,"mentions":[],"opens_with":[],"bots":[],"reply_to":"","attachment":null,"via":[]}],["ToolCall",{"tool":"ssh","arguments":{"target":"web","name":"slow","words":""},"id":"","unparsed":""}]]',1,1,0);
CREATE TABLE wishes (
    agent TEXT NOT NULL,
    action TEXT NOT NULL,
    number INTEGER NOT NULL,
    PRIMARY KEY (agent, action)
) WITHOUT ROWID;
CREATE INDEX open_turns ON turns (agent, id) WHERE open = 1;
CREATE INDEX history ON turns (agent, room, thread, id) WHERE remembered = 1;
CREATE INDEX unerased ON turns (agent, received_at) WHERE opening IS NOT NULL;
CREATE INDEX summaries ON entries (turn) WHERE kind = 'Summarised';
CREATE INDEX recent_discoveries ON discoveries (agent, updated_at);
CREATE INDEX wishes_in_order ON wishes (number);
CREATE INDEX spending_by_day ON spending (day);
DELETE FROM "sqlite_sequence";
INSERT INTO "sqlite_sequence" VALUES('turns',3);
COMMIT;
PRAGMA user_version = 4;
