-- A run's code shares this table with the codes of approvals, so that no code means two things.
ALTER TABLE approval_codes ADD COLUMN turn INTEGER;
ALTER TABLE approval_codes ADD COLUMN resumed INTEGER NOT NULL DEFAULT 0;
