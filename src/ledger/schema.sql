-- Times are written in ISO 8601 and UTC. Actions, causes and labels have the names that they have in JSON.

CREATE TABLE nights (
    number INTEGER PRIMARY KEY,
    read_at TEXT NOT NULL,
    -- What it takes to answer the findings without their export, as JSON.
    note TEXT NOT NULL,
    suite_sha256 TEXT NOT NULL,
    run TEXT,
    -- The length of the collector's file before this night's decisions were added to it.
    appended_from INTEGER,
    -- A night is pending until it has this.
    ended_at TEXT,
    policy INTEGER REFERENCES policies,
    -- A JSON list of what the policy warned of, or why it closed nothing.
    warnings TEXT NOT NULL DEFAULT '[]',
    -- The age in days for which its evidence was last thinned.
    thinned_for INTEGER NOT NULL DEFAULT 0
) STRICT;
CREATE INDEX nights_by_suite ON nights (suite_sha256);
CREATE INDEX pending_nights ON nights (number) WHERE ended_at IS NULL;

CREATE TABLE alerts (
    number INTEGER PRIMARY KEY,
    -- The digest of the SIEM's id and the evidence.
    key BLOB NOT NULL UNIQUE,
    -- Both are null for an alert that an older file knew only by its key.
    night INTEGER REFERENCES nights,
    id TEXT,
    was_answered INTEGER NOT NULL DEFAULT 0,
    -- Whether it has a decision that no later answer can replace.
    is_settled INTEGER NOT NULL DEFAULT 0,
    -- The decision and the label that stand, which are its newest.
    decision INTEGER REFERENCES decisions,
    label INTEGER REFERENCES labels,
    -- The label that it had in the newest export which gave one.
    exported_label TEXT
) STRICT;
CREATE INDEX alerts_by_night ON alerts (night, id);

-- A night's suite, line by line. Only this table and the next hold whole evidence.
CREATE TABLE findings (
    night INTEGER NOT NULL REFERENCES nights,
    id TEXT NOT NULL,
    line TEXT NOT NULL
) STRICT;
CREATE INDEX findings_by_night ON findings (night, id);

-- The records as they came, while their night is pending and they are to be annotated.
CREATE TABLE records (
    night INTEGER NOT NULL REFERENCES nights,
    id TEXT NOT NULL,
    line TEXT NOT NULL
) STRICT;

CREATE TABLE decisions (
    number INTEGER PRIMARY KEY,
    alert INTEGER NOT NULL REFERENCES alerts,
    night INTEGER NOT NULL REFERENCES nights,
    policy INTEGER NOT NULL REFERENCES policies,
    alert_id TEXT NOT NULL,
    -- The alert's time in seconds since 1970, and its day. An alert with no year has the day of its decision.
    second INTEGER,
    day TEXT NOT NULL,
    host TEXT,
    rule TEXT,
    action TEXT NOT NULL,
    why TEXT NOT NULL,
    pattern TEXT,
    -- This is null unless the alert is a merged duplicate.
    judged_as TEXT,
    -- Only an open alert has the rest. The line is that of decisions.jsonl.
    incident TEXT,
    kind INTEGER,
    is_routine INTEGER,
    line TEXT
) STRICT;
CREATE INDEX decisions_by_time ON decisions (second);
CREATE INDEX open_decisions ON decisions (alert_id) WHERE action <> 'close';

CREATE TABLE labels (
    number INTEGER PRIMARY KEY,
    alert INTEGER NOT NULL REFERENCES alerts,
    class TEXT NOT NULL,
    -- The incident that one answer labelled, or what a file's `labelled_by` said.
    labelled_by TEXT,
    given_by TEXT NOT NULL,
    given_at TEXT NOT NULL
) STRICT;

CREATE TABLE policies (
    number INTEGER PRIMARY KEY,
    sha256 TEXT NOT NULL UNIQUE,
    -- The policy as JSON, without its patterns, which quote evidence.
    outline TEXT NOT NULL,
    patterns INTEGER NOT NULL,
    -- What its certificate promises, as JSON.
    promise TEXT
) STRICT;

CREATE TABLE withdrawals (
    policy_sha256 TEXT PRIMARY KEY,
    withdrawn_at TEXT NOT NULL,
    cause TEXT NOT NULL
) STRICT;

CREATE VIEW standing AS
SELECT decisions.*, alerts.id, policies.sha256 AS policy_sha256, labels.class AS label, labels.number AS label_number
FROM decisions
JOIN alerts ON alerts.number = decisions.alert AND alerts.decision = decisions.number
JOIN policies ON policies.number = decisions.policy
LEFT JOIN labels ON labels.number = alerts.label;

-- The alerts that a policy closed or would have closed, and that are labelled TP or Inc.
CREATE VIEW contradicted AS
SELECT decisions.*, alerts.id, policies.sha256 AS policy_sha256, labels.class AS label, labels.number AS label_number
FROM labels
CROSS JOIN alerts ON alerts.number = labels.alert AND alerts.label = labels.number
CROSS JOIN decisions ON decisions.number = alerts.decision
CROSS JOIN policies ON policies.number = decisions.policy
WHERE labels.class <> 'FP' AND decisions.why IN ('precedent', 'at_threshold', 'spot_check', 'labelled');

CREATE TRIGGER keep_decisions BEFORE UPDATE ON decisions BEGIN SELECT raise(ABORT, 'a decision is never changed'); END;
CREATE TRIGGER keep_all_decisions BEFORE DELETE ON decisions BEGIN SELECT raise(ABORT, 'a decision is never removed'); END;
CREATE TRIGGER keep_labels BEFORE UPDATE ON labels BEGIN SELECT raise(ABORT, 'a label is never changed'); END;
CREATE TRIGGER keep_all_labels BEFORE DELETE ON labels BEGIN SELECT raise(ABORT, 'a label is never removed'); END;
