CREATE TABLE ingest.removed_repositories (url text PRIMARY KEY);

ALTER TABLE ingest.jobs ADD adopted bigint NOT NULL DEFAULT '0';
