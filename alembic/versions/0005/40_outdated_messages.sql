-- This release reads more from messages, so all that are stored are read again.
DROP TABLE ingest.rederive_due;
CREATE TABLE ingest.outdated_messages AS SELECT id AS commit_id FROM ingest.commits;
ALTER TABLE ingest.outdated_messages ADD PRIMARY KEY (commit_id);
