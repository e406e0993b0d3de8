CREATE SEQUENCE ingest.era;
CREATE TABLE ingest.first_era (era bigint PRIMARY KEY, transaction_id bigint NOT NULL);

-- In two steps, so that the tables are not rewritten.
ALTER TABLE ingest.jobs ADD era bigint NOT NULL DEFAULT 0;
ALTER TABLE ingest.wakeups ADD era bigint NOT NULL DEFAULT 0;
ALTER TABLE ingest.jobs ALTER era SET DEFAULT CASE WHEN pg_current_xact_id() IS NOT NULL
    THEN coalesce(pg_sequence_last_value('ingest.era'), 0) END;
ALTER TABLE ingest.wakeups ALTER era SET DEFAULT CASE WHEN pg_current_xact_id() IS NOT NULL
    THEN coalesce(pg_sequence_last_value('ingest.era'), 0) END;
ALTER TABLE ingest.wakeups DROP CONSTRAINT wakeups_pkey, ADD PRIMARY KEY (era, id);

DROP INDEX ingest.jobs_to_fetch, ingest.jobs_staged, ingest.jobs_running, ingest.jobs_delayed,
    ingest.jobs_open;
CREATE INDEX jobs_to_fetch ON ingest.jobs (era, host, priority, repository_id, id)
    WHERE state = 'queued' AND stage = 'fetch';
CREATE INDEX jobs_to_fetch_for_command
    ON ingest.jobs (submission, era, host, priority, repository_id, id)
    WHERE state = 'queued' AND stage = 'fetch' AND submission IS NOT NULL;
CREATE INDEX jobs_staged ON ingest.jobs (era, stage, priority, id)
    WHERE state = 'queued' AND stage <> 'fetch';
CREATE INDEX jobs_running ON ingest.jobs (era, stage, host) WHERE state = 'running';
CREATE INDEX jobs_delayed ON ingest.jobs (era, run_at) WHERE state = 'delayed';
CREATE INDEX jobs_open ON ingest.jobs (repository_id, kind, revision, era)
    WHERE state IN ('queued', 'running', 'delayed', 'waiting');
CREATE INDEX jobs_of_era ON ingest.jobs (era) WHERE finished_at IS NULL AND era >= 0;
