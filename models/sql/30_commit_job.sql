-- The kind of job that SQL can queue: one commit. worker/jobs/commit/ does the rest.

-- One commit's revision as the ledger spells it, by the rules of worker/targets.
CREATE OR REPLACE FUNCTION ingest.checked_revision(revision text) RETURNS text LANGUAGE plpgsql STABLE
SET search_path = pg_catalog, pg_temp :keep_to_indexes AS $$
DECLARE
    parts CONSTANT text[] COLLATE "C" := regexp_match(
        regexp_replace(btrim(revision, E' \t\r\n'), '\^(!|\{\}|\{commit\})$', ''),
        '^([^~^]+)((?:[~^][0-9]*)*)$');
BEGIN
    IF parts IS NULL OR length(parts[1] || parts[2]) > 512
        OR parts[1] ~ '[\x01-\x20\x7f-\xa0:?*[\\\u2026\ufffd]|\.\.|@\{|//|(^|/)\.|^[-/]|[./]$'
        OR parts[1] ~ '^[0-9A-Fa-f]{40}([,;&|<>()"]|[0-9A-Fa-f]+$)'
    THEN
        RAISE invalid_parameter_value USING
            MESSAGE = format('%L is not the revision of one commit', left(revision, 100)),
            HINT = 'Give a commit ID or a ref''s name. `gitiles-ingest enqueue` takes ranges.';
    END IF;
    RETURN CASE WHEN parts[1] ~ '^[0-9A-Fa-f]{7,40}$' THEN lower(parts[1]) ELSE parts[1] END
        || parts[2];
END $$;

-- Looks before it inserts, since every refused insert would use up an ID. The lock makes a
-- removal or a rename wait for the job that this transaction adds.
CREATE OR REPLACE FUNCTION ingest.ensure_repository(repository text) RETURNS ingest.repositories
LANGUAGE plpgsql
SET search_path = pg_catalog, pg_temp :keep_to_indexes AS $$
DECLARE
    given text COLLATE "default" := repository;
    named record;
    answer ingest.repositories;
BEGIN
    SELECT * INTO answer FROM ingest.repositories WHERE url = given FOR KEY SHARE;
    IF NOT FOUND THEN
        named := ingest.canonical(coalesce(given, ''));
        given := named.url;
        IF named.host ~ :other_sites AND given !~ '/plugins/gitiles/' THEN
            PERFORM ingest.refuse_url('that site is not a Git host');
        END IF;
        INSERT INTO ingest.repositories (url, host, name)
        SELECT given, named.host, named.name
        WHERE NOT EXISTS (SELECT FROM ingest.repositories WHERE url = given)
        ON CONFLICT DO NOTHING;
        SELECT * INTO STRICT answer FROM ingest.repositories WHERE url = given FOR KEY SHARE;
    END IF;
    RETURN answer;
END $$;

-- Whether the repository holds a commit with this ID or short ID, with nothing left to complete.
CREATE OR REPLACE FUNCTION ingest.holds_whole(repository int, revision text) RETURNS boolean
LANGUAGE sql STABLE AS $$
    SELECT revision ~ '^[0-9a-f]{7,40}$' AND EXISTS (
        SELECT FROM ingest.commits c
        WHERE c.sha BETWEEN (revision COLLATE "C") AND (revision || 'g') COLLATE "C"
          AND ingest.holds(repository, c.id) AND ingest.is_whole(c))
$$;

CREATE OR REPLACE FUNCTION ingest.has_its_commit(job ingest.jobs) RETURNS boolean
LANGUAGE sql STABLE AS $$
    SELECT job.kind = 'commit' AND ingest.holds_whole(job.repository_id, job.revision)
$$;

CREATE OR REPLACE FUNCTION git.enqueue(repository text, revision text) RETURNS bigint
LANGUAGE plpgsql SECURITY DEFINER
SET search_path = pg_catalog, pg_temp :keep_to_indexes AS $$
DECLARE
    wanted CONSTANT text := ingest.checked_revision(revision);
    here CONSTANT ingest.repositories := ingest.ensure_repository(repository);
    held CONSTANT boolean := length(wanted) = 40 AND ingest.holds_whole(here.id, wanted);
    -- As with a long list, only a transaction's first hundred go ahead of crawls.
    earlier CONSTANT int := coalesce(nullif(current_setting('git.enqueued', true), ''), '0');
    job bigint;
BEGIN
    INSERT INTO ingest.jobs (kind, repository_id, host, revision, priority, commits, state,
                             finished_at)
    VALUES ('commit', here.id, here.host, wanted, CASE WHEN earlier < 100 THEN 0 ELSE 3 END, 1,
            CASE WHEN held THEN 'done' ELSE 'queued' END, CASE WHEN held THEN clock_timestamp() END)
    RETURNING id INTO job;
    PERFORM set_config('git.enqueued', (earlier + 1)::text, true);
    NOTIFY gitiles_ingest_jobs;
    RETURN job;
END $$;

COMMENT ON FUNCTION git.enqueue IS
    'Queues one commit inside the caller''s transaction, and returns a job ID.';

-- Whoever may use schema git may call its reading functions. This one needs a grant of its own.
REVOKE ALL ON FUNCTION git.enqueue FROM PUBLIC;
