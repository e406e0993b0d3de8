-- The ledger's larger steps, which only worker/ledger/ calls. Those that every job takes are in
-- PL/pgSQL, which keeps its plans: planning them would cost more than running them. The rest run
-- with the session's settings.

-- Adds jobs, and gives their IDs in the same order. No one else would wake a job that is added
-- behind one that has ended.
CREATE OR REPLACE FUNCTION ingest.add_jobs(jobs json) RETURNS SETOF bigint LANGUAGE plpgsql
SET search_path = pg_catalog, pg_temp :keep_to_indexes AS $$
BEGIN
    RETURN QUERY
    WITH added AS (
        INSERT INTO ingest.jobs (
            kind, repository_id, host, priority, revision, target, options, wanted, progress,
            stage, state, background, size, root_id, parent_id, follows, blocked_by, submission,
            commits, finished_at)
        SELECT kind, repository_id, host, priority, revision, target, options, wanted, progress,
            stage, state, background, size, root_id, parent_id, follows, blocked_by, submission,
            commits, CASE WHEN state = 'done' THEN now() END
        FROM json_populate_recordset(NULL::ingest.jobs, jobs)
        RETURNING id, blocked_by
    ), due AS (
        INSERT INTO ingest.wakeups (job_id) SELECT id FROM added WHERE blocked_by IS NOT NULL
          AND (SELECT ingest.is_open(state) FROM ingest.jobs j WHERE j.id = added.blocked_by)
              IS NOT TRUE
    )
    SELECT id FROM added ORDER BY id;
END $$;

-- unnest() keeps the planner from reading every open job, as the condition of that index would.
CREATE OR REPLACE FUNCTION ingest.has_open_children(job bigint) RETURNS boolean
LANGUAGE plpgsql STABLE
SET search_path = pg_catalog, pg_temp :keep_to_indexes AS $$
BEGIN
    RETURN EXISTS (
        SELECT FROM unnest('{waiting,delayed,running,queued}'::text[]) open
        WHERE (SELECT true FROM ingest.jobs WHERE parent_id = job AND state = open LIMIT 1));
END $$;

-- Whatever is ready at a stage after fetch, up to a size. A job that has gone wrong before, and one
-- that is not of these kinds, is taken alone: it must not kill or hold up the jobs beside it.
CREATE OR REPLACE FUNCTION ingest.claim_batch(
    worker uuid, number bigint, wanted_stage text, kinds text[], most int, most_bytes int
) RETURNS SETOF ingest.jobs LANGUAGE plpgsql
SET search_path = pg_catalog, pg_temp :keep_to_indexes
SET enable_sort = off  -- or a plan from when the ledger was small would sort all open jobs
AS $$
DECLARE
    live bigint;
    ready record;
    ids bigint[] := '{}';
    bytes bigint := 0;
BEGIN
    FOR live IN SELECT ingest.eras() LOOP
        FOR ready IN
            SELECT id, size,
                   attempts = 0 AND NOT retries ? 'throttles' AND kind = ANY (kinds) AS batchable
            FROM ingest.jobs
            WHERE state = 'queued' AND stage <> 'fetch' AND era = live AND stage = wanted_stage
            ORDER BY priority, id LIMIT most FOR UPDATE SKIP LOCKED
        LOOP
            bytes := bytes + ready.size;
            EXIT WHEN ids <> '{}' AND (bytes > most_bytes OR NOT ready.batchable);
            ids := ids || ready.id;
            EXIT WHEN NOT ready.batchable;
        END LOOP;
        IF ids <> '{}' THEN
            RETURN QUERY
            UPDATE ingest.jobs SET state = 'running', worker_id = worker, claim = number
            WHERE id = ANY (ids) RETURNING *;
            RETURN;
        END IF;
    END LOOP;
END $$;

CREATE OR REPLACE FUNCTION ingest.stages_with_work() RETURNS SETOF text LANGUAGE plpgsql STABLE
SET search_path = pg_catalog, pg_temp :keep_to_indexes
SET enable_sort = off  -- with ORDER BY, it keeps each probe off the index of all open jobs
AS $$
BEGIN
    RETURN QUERY
    WITH live (era) AS (SELECT ingest.eras())
    SELECT name FROM unnest('{fetch,parse,store}'::text[]) name WHERE EXISTS (
        SELECT FROM live WHERE CASE name
            WHEN 'fetch' THEN (
                SELECT true FROM ingest.jobs j
                WHERE state = 'queued' AND stage = 'fetch' AND j.era = live.era
                ORDER BY host LIMIT 1)
            ELSE (
                SELECT true FROM ingest.jobs j
                WHERE state = 'queued' AND stage <> 'fetch' AND j.era = live.era AND stage = name
                ORDER BY priority LIMIT 1) END
        OFFSET 0);
END $$;

-- Writes what workers have decided of the jobs that they still hold, and gives each one's state.
-- One that has ended waits for its open children.
CREATE OR REPLACE FUNCTION ingest.save_jobs(jobs json)
RETURNS TABLE (job bigint, new_state text) LANGUAGE plpgsql
SET search_path = pg_catalog, pg_temp :keep_to_indexes AS $$
DECLARE
    new record;
    parent bigint;
    changed bigint[];
BEGIN
    FOR new IN SELECT * FROM json_to_recordset(jobs) AS new (
        id bigint, worker_id uuid, claim bigint, stage text, state text, attempts int,
        retries jsonb, progress jsonb, size int, follows bigint, blocked_by bigint,
        commits bigint, added bigint, adopted bigint, note text, error text, outcome text,
        delay float8)
    LOOP
        IF new.state IN ('done', 'failed') AND ingest.has_open_children(new.id) THEN
            new.outcome := new.state;
            new.state := 'waiting';
        END IF;
        UPDATE ingest.jobs j SET
            stage = new.stage, state = new.state, attempts = new.attempts, retries = new.retries,
            progress = new.progress, size = new.size, follows = new.follows,
            blocked_by = new.blocked_by, commits = new.commits, added = new.added, note = new.note,
            adopted = new.adopted, error = new.error, outcome = new.outcome,
            worker_id = NULL, claim = NULL,
            run_at = clock_timestamp() + make_interval(secs => new.delay),
            finished_at = CASE WHEN new.state IN ('done', 'failed') THEN now() END
        WHERE j.id = new.id
          AND (j.worker_id, j.claim) IS NOT DISTINCT FROM (new.worker_id, new.claim)
        RETURNING j.id, j.state, j.parent_id INTO job, new_state, parent;
        CONTINUE WHEN NOT FOUND;
        RETURN NEXT;
        IF new_state IN ('done', 'failed', 'waiting') THEN
            changed := changed || job || CASE WHEN new_state <> 'waiting' THEN parent END;
        END IF;
    END LOOP;
    IF changed IS NOT NULL THEN
        INSERT INTO ingest.wakeups (job_id)
        SELECT DISTINCT id FROM unnest(changed) id WHERE id IS NOT NULL;
    END IF;
END $$;

-- Moves on the waiting jobs whose wait is over. True if one has ended, which may end another wait.
--
-- Two children that end at once each see the other still open, so this runs after their commits.
-- Wakeups are rows so that a crash in between loses none. OFFSET 0 and || '' keep the planner from
-- reading every waiting job.
CREATE OR REPLACE FUNCTION ingest.wake_jobs() RETURNS boolean LANGUAGE plpgsql
SET search_path = pg_catalog, pg_temp :keep_to_indexes
SET enable_sort = off  -- with ORDER BY, it keeps the waiters' probe off the index of all open jobs
AS $$
DECLARE
    changed bigint[];
BEGIN
    WITH taken AS (
        DELETE FROM ingest.wakeups WHERE ctid = ANY (ARRAY(
            SELECT ctid FROM ingest.wakeups WHERE era = ANY (ARRAY(SELECT ingest.eras()))
            LIMIT 10000 FOR UPDATE SKIP LOCKED))
        RETURNING job_id)
    SELECT array_agg(job_id) INTO changed FROM taken;
    IF changed IS NULL THEN
        RETURN false;
    END IF;
    WITH candidates AS (
        SELECT unnest(changed) AS id
        UNION
        SELECT waiter.id FROM unnest(changed) job, LATERAL (
            SELECT id FROM ingest.jobs WHERE state = 'waiting' AND blocked_by BETWEEN job AND job
            ORDER BY blocked_by OFFSET 0) waiter
    ), ready AS (
        SELECT j.id FROM ingest.jobs j
        WHERE j.id = ANY (ARRAY(SELECT id FROM candidates)) AND j.state || '' = 'waiting'
          AND NOT ingest.has_open_children(j.id)
          AND (SELECT ingest.is_open(state) FROM ingest.jobs WHERE id = j.blocked_by) IS NOT TRUE
        ORDER BY j.id FOR UPDATE
    ), woken AS (
        UPDATE ingest.jobs SET state = coalesce(outcome, 'queued'), outcome = NULL,
            blocked_by = NULL, run_at = now(),
            finished_at = CASE WHEN outcome IS NOT NULL THEN now() END
        WHERE id = ANY (ARRAY(SELECT id FROM ready))
        RETURNING id, parent_id, state
    )
    INSERT INTO ingest.wakeups (job_id)
    SELECT DISTINCT job FROM woken, unnest(ARRAY[id, parent_id]) job
    WHERE state <> 'queued' AND job IS NOT NULL;
    RETURN FOUND;
END $$;

-- Ends jobs from outside, whatever their state. A worker that held one can then change nothing.
CREATE OR REPLACE FUNCTION ingest.end_jobs(ids bigint[], ending text, cause text) RETURNS void
LANGUAGE sql AS $$
    WITH ended AS (
        UPDATE ingest.jobs SET state = ending, finished_at = coalesce(finished_at, now()),
            error = CASE WHEN ending <> 'done' THEN coalesce(cause, error) END,
            outcome = NULL, blocked_by = NULL, worker_id = NULL, claim = NULL
        WHERE id = ANY (ids) RETURNING id, parent_id
    )
    INSERT INTO ingest.wakeups (job_id)
    SELECT DISTINCT job FROM ended, unnest(ARRAY[id, parent_id]) job WHERE job IS NOT NULL
$$;

-- The jobs that a command's own wait on, with all that those wait on in turn.
-- OFFSET 0 keeps each step an index probe.
CREATE OR REPLACE FUNCTION ingest.awaited_jobs(command uuid) RETURNS SETOF bigint
LANGUAGE sql STABLE AS $$
    WITH RECURSIVE awaited (id) AS (
        SELECT blocked_by FROM ingest.jobs WHERE submission = command AND state = 'waiting'
        UNION
        SELECT next.id FROM awaited, LATERAL (
            SELECT id FROM ingest.jobs WHERE parent_id = awaited.id AND ingest.is_open(state)
            UNION ALL SELECT blocked_by FROM ingest.jobs WHERE id = awaited.id OFFSET 0) next
    )
    SELECT id FROM awaited WHERE id IS NOT NULL
$$;

-- Deletes up to `most` old jobs, and says how many. `git.job_status` answers for a day. Failures
-- stay until they are mended, and so does whatever job an open or failed one still refers to.
CREATE OR REPLACE FUNCTION ingest.prune_jobs(most int) RETURNS bigint LANGUAGE sql AS $$
    -- A failure that was mended by another route no longer needs its body.
    DELETE FROM ingest.staging WHERE job_id = ANY (ARRAY(
        SELECT job_id FROM ingest.staging s
        WHERE (SELECT state IN ('done', 'replaced', 'cancelled') FROM ingest.jobs WHERE id = s.job_id)
        FOR UPDATE SKIP LOCKED));

    WITH pruned AS (
        DELETE FROM ingest.jobs WHERE id = ANY (ARRAY(
            SELECT id FROM ingest.jobs j
            WHERE state IN ('done', 'replaced', 'cancelled')
              AND finished_at < now() - interval '25 hours'
              AND (SELECT true FROM ingest.jobs WHERE follows = j.id
                     AND (ingest.is_open(state) OR state = 'failed') LIMIT 1) IS NULL
              AND (SELECT true FROM ingest.jobs WHERE root_id = j.id
                     AND (ingest.is_open(state) OR state = 'failed') LIMIT 1) IS NULL
            ORDER BY finished_at LIMIT most FOR UPDATE SKIP LOCKED))
        RETURNING id
    )
    SELECT count(*) FROM pruned
$$;
