-- The partial indexes on the ledger are defined by the same words.
CREATE OR REPLACE FUNCTION ingest.is_open(state text) RETURNS boolean LANGUAGE sql IMMUTABLE
RETURN state IN ('queued', 'running', 'delayed', 'waiting');

-- The eras that open jobs may be of, newest first; usually one. See worker/ledger/eras.py.
CREATE OR REPLACE FUNCTION ingest.eras() RETURNS SETOF bigint LANGUAGE plpgsql STABLE ROWS 1
SET search_path = pg_catalog, pg_temp :keep_to_indexes AS $$
DECLARE
    first CONSTANT bigint := coalesce((SELECT max(era) FROM ingest.first_era), 0);
BEGIN
    RETURN QUERY
    SELECT generate_series(greatest(first, pg_sequence_last_value('ingest.era')), first, -1);
END $$;

-- These jobs with their children, and theirs in turn. OFFSET 0 prevents a join over all jobs.
CREATE OR REPLACE FUNCTION ingest.family(ids bigint[]) RETURNS SETOF bigint
LANGUAGE sql STABLE AS $$
    WITH RECURSIVE family (id) AS (
        SELECT unnest(ids)
        UNION
        SELECT child.id FROM family,
            LATERAL (SELECT id FROM ingest.jobs WHERE parent_id = family.id OFFSET 0) child
    )
    TABLE family
$$;

CREATE OR REPLACE FUNCTION git.job_status(id bigint, OUT state text, OUT error text)
LANGUAGE plpgsql STABLE STRICT SECURITY DEFINER
SET search_path = pg_catalog, pg_temp :keep_to_indexes AS $$
DECLARE
    job ingest.jobs;
BEGIN
    SELECT * INTO job FROM ingest.jobs j WHERE j.id = job_status.id;
    -- A failure is replaced when its target fails again, and that one may since have been mended.
    -- A cancelled job stays failed, since it may have had more to bring than its commit.
    IF job.state = 'replaced' AND ingest.has_its_commit(job) THEN
        job.state := 'done';
    END IF;
    state := CASE WHEN job.state IN ('failed', 'replaced', 'cancelled') THEN 'failed'
                  WHEN job.state = 'done' THEN 'done'
                  WHEN job.state IS NOT NULL THEN 'pending' END;
    error := CASE WHEN state <> 'done' THEN job.error END;
END $$;

COMMENT ON FUNCTION git.job_status IS
    'Whether a job is pending, done or failed, and why. NULL for an unknown ID.';

-- From the highest version down, so as not to step over the dead ones.
CREATE OR REPLACE FUNCTION ingest.crawl_state(repository int) RETURNS SETOF ingest.crawl_states
LANGUAGE sql STABLE AS $$
    SELECT * FROM ingest.crawl_states WHERE repository_id = repository ORDER BY version DESC LIMIT 1
$$;

-- Each repository's size, failures and progress. `walks` are the kinds of job that list commits,
-- and `crawls` those that make it fresh. OFFSET 0 keeps each look-up on its index, however many
-- single IDs are queued beside them.
CREATE OR REPLACE FUNCTION ingest.repository_states(walks text[], crawls text[]) RETURNS TABLE (
    url text, commits bigint, crawled_at timestamptz, crawling boolean, crawl_done bigint,
    crawl_found bigint, crawl_listing boolean, failures bigint, crawl_failed_at timestamptz
) LANGUAGE sql STABLE AS $$
    SELECT r.url, coalesce(t.commits, 0), (SELECT last_crawled_at FROM ingest.crawl_state(r.id)),
        crawl.*, failed.*
    FROM ingest.repositories r
    LEFT JOIN ingest.repository_tallies t ON t.repository_id = r.id,
    LATERAL (
        SELECT count(*) > 0, coalesce(sum(done), 0)::bigint, coalesce(sum(found), 0)::bigint,
               coalesce(bool_or(walk.state <> 'waiting'), false)
        FROM (SELECT id, state FROM ingest.jobs
              WHERE ingest.is_open(state) AND repository_id = r.id AND kind = ANY (walks)
                AND era = ANY (ARRAY(SELECT ingest.eras())) OFFSET 0) walk,
        LATERAL (SELECT sum(commits) FILTER (WHERE state = 'done') AS done, sum(commits) AS found
                 FROM ingest.jobs WHERE id = ANY (ARRAY(SELECT ingest.family(ARRAY[walk.id])))
                   AND id <> walk.id AND state NOT IN ('replaced', 'cancelled')) parts
    ) crawl,
    LATERAL (
        SELECT count(*), max(finished_at) FILTER (WHERE kind = ANY (crawls))
        FROM ingest.jobs WHERE state = 'failed' AND repository_id = r.id
    ) failed
$$;
