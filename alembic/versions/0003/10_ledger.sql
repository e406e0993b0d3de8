ALTER TABLE ingest.jobs
    ADD retries jsonb NOT NULL DEFAULT '{}',
    ADD root_id bigint,
    ADD follows bigint,
    ADD outcome text,
    ADD CONSTRAINT jobs_outcome
        CHECK (outcome IS NULL OR state = 'waiting' AND outcome IN ('done', 'failed'));

-- Each kind reads its own keys of `progress`, so the shared ones need only be copied out.
UPDATE ingest.jobs SET follows = (progress ->> 'follows')::bigint, retries = (
    SELECT coalesce(jsonb_object_agg(key, value), '{}') FROM jsonb_each(progress)
    WHERE key IN ('throttles', 'server_errors', 'misses', 'missed_for'))
WHERE progress ?| '{follows,throttles,server_errors,misses,missed_for}';
UPDATE ingest.jobs SET root_id = follows WHERE kind = 'patches';
UPDATE ingest.jobs j
SET root_id = coalesce((SELECT p.root_id FROM ingest.jobs p WHERE p.id = j.parent_id), parent_id)
WHERE parent_id IS NOT NULL;

-- A planner whose target had already failed was never woken.
INSERT INTO ingest.wakeups (job_id) SELECT id FROM ingest.jobs WHERE state = 'waiting';

CREATE INDEX jobs_descendants ON ingest.jobs (root_id, state) WHERE root_id IS NOT NULL;
CREATE INDEX jobs_followers ON ingest.jobs (follows) WHERE follows IS NOT NULL;
CREATE INDEX jobs_failed_at ON ingest.jobs (finished_at) WHERE state = 'failed';

ALTER TABLE ingest.scouting RENAME TO sharing;
ALTER TABLE ingest.sharing RENAME CONSTRAINT scouting_pkey TO sharing_pkey;
ALTER TABLE ingest.sharing
    RENAME CONSTRAINT scouting_repository_id_fkey TO sharing_repository_id_fkey;

DROP INDEX ingest.frontier_crawl_job_id_parked_rank;
CREATE INDEX frontier_crawl_job_id_parked_rank_sha
    ON ingest.frontier (crawl_job_id, parked, rank, sha);

CREATE TABLE ingest.awaited_commits (
    job_id bigint PRIMARY KEY,
    repository_id int NOT NULL REFERENCES ingest.repositories,
    origin text COLLATE "C",
    shas text[] COLLATE "C" NOT NULL
);
CREATE INDEX awaited_commits_repository_id ON ingest.awaited_commits (repository_id);

-- Until now, only these jobs knew of commits that were walked but not stored.
INSERT INTO ingest.awaited_commits (job_id, repository_id, shas)
SELECT id, repository_id, coalesce(wanted, ARRAY[revision]) FROM ingest.jobs
WHERE kind IN ('page', 'commit') AND state NOT IN ('done', 'replaced')
  AND (parent_id IS NOT NULL OR state = 'failed' AND revision ~ '^[0-9a-f]{40}$');
