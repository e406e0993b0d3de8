-- The ledger's larger steps, which only worker/ledger/ calls. They run with its session's settings.

-- Adds jobs, and gives their IDs in the same order. No one else would wake a job that is added
-- behind one that has ended.
CREATE OR REPLACE FUNCTION ingest.add_jobs(jobs json) RETURNS SETOF bigint LANGUAGE sql AS $$
    WITH added AS (
        INSERT INTO ingest.jobs (
            kind, repository_id, host, priority, revision, target, options, wanted, progress,
            stage, state, patient, size, root_id, parent_id, follows, blocked_by, submission,
            commits, finished_at)
        SELECT kind, repository_id, host, priority, revision, target, options, wanted, progress,
            stage, state, patient, size, root_id, parent_id, follows, blocked_by, submission,
            commits, CASE WHEN state = 'done' THEN now() END
        FROM json_populate_recordset(NULL::ingest.jobs, jobs)
        RETURNING id, blocked_by
    ), due AS (
        INSERT INTO ingest.wakeups (job_id) SELECT id FROM added WHERE blocked_by IS NOT NULL
          AND (SELECT ingest.is_open(state) FROM ingest.jobs j WHERE j.id = added.blocked_by)
              IS NOT TRUE
    )
    SELECT id FROM added ORDER BY id
$$;

-- Writes what workers have decided of the jobs that they still hold, and says how many those are.
CREATE OR REPLACE FUNCTION ingest.save_jobs(jobs json) RETURNS bigint LANGUAGE sql AS $$
    WITH saved AS (
        UPDATE ingest.jobs j SET
            stage = new.stage, state = new.state, attempts = new.attempts, retries = new.retries,
            progress = new.progress, size = new.size, follows = new.follows,
            blocked_by = new.blocked_by, commits = new.commits, added = new.added, note = new.note,
            adopted = new.adopted, error = new.error, outcome = new.outcome,
            worker_id = NULL, claim = NULL,
            run_at = clock_timestamp() + make_interval(secs => new.delay),
            finished_at = CASE WHEN new.state IN ('done', 'failed') THEN now() END
        FROM json_to_recordset(jobs) AS new (
            id bigint, worker_id uuid, claim bigint, stage text, state text, attempts int,
            retries jsonb, progress jsonb, size int, follows bigint, blocked_by bigint,
            commits bigint, added bigint, adopted bigint, note text, error text, outcome text,
            delay float8)
        WHERE j.id = new.id
          AND (j.worker_id, j.claim) IS NOT DISTINCT FROM (new.worker_id, new.claim)
        RETURNING j.id
    )
    SELECT count(*) FROM saved
$$;

-- Moves on the waiting jobs whose wait is over. True if one has ended, which may end another wait.
--
-- Two children that end at once each see the other still open, so this runs after their commits.
-- Wakeups are rows so that a crash in between loses none. OFFSET 0 and || '' keep the planner from
-- reading every waiting job.
CREATE OR REPLACE FUNCTION ingest.wake_jobs() RETURNS boolean LANGUAGE sql AS $$
    WITH changed AS (
        DELETE FROM ingest.wakeups WHERE id = ANY (ARRAY(
            SELECT id FROM ingest.wakeups ORDER BY id LIMIT 10000 FOR UPDATE SKIP LOCKED))
        RETURNING job_id
    ), candidates AS (
        SELECT job_id AS id FROM changed
        UNION
        SELECT waiter.id FROM changed, LATERAL (
            SELECT id FROM ingest.jobs WHERE state = 'waiting' AND blocked_by = changed.job_id
            OFFSET 0) waiter
    ), ready AS (
        SELECT j.id FROM ingest.jobs j
        WHERE j.id = ANY (ARRAY(SELECT id FROM candidates)) AND j.state || '' = 'waiting'
          AND (SELECT true FROM ingest.jobs
               WHERE parent_id = j.id AND ingest.is_open(state) LIMIT 1) IS NULL
          AND (SELECT ingest.is_open(state) FROM ingest.jobs WHERE id = j.blocked_by) IS NOT TRUE
        ORDER BY j.id FOR UPDATE
    ), woken AS (
        UPDATE ingest.jobs SET state = coalesce(outcome, 'queued'), outcome = NULL,
            blocked_by = NULL, run_at = now(),
            finished_at = CASE WHEN outcome IS NOT NULL THEN now() END
        WHERE id = ANY (ARRAY(SELECT id FROM ready))
        RETURNING id, parent_id, state
    ), ended AS (
        INSERT INTO ingest.wakeups (job_id)
        SELECT DISTINCT job FROM woken, unnest(ARRAY[id, parent_id]) job
        WHERE state <> 'queued' AND job IS NOT NULL RETURNING true
    )
    SELECT EXISTS (TABLE ended)
$$;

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
        WHERE (SELECT state IN ('done', 'replaced') FROM ingest.jobs WHERE id = s.job_id)
        FOR UPDATE SKIP LOCKED));

    WITH pruned AS (
        DELETE FROM ingest.jobs WHERE id = ANY (ARRAY(
            SELECT id FROM ingest.jobs j
            WHERE state IN ('done', 'replaced') AND finished_at < now() - interval '25 hours'
              AND (SELECT true FROM ingest.jobs WHERE follows = j.id
                     AND (ingest.is_open(state) OR state = 'failed') LIMIT 1) IS NULL
              AND (SELECT true FROM ingest.jobs WHERE root_id = j.id
                     AND (ingest.is_open(state) OR state = 'failed') LIMIT 1) IS NULL
            ORDER BY finished_at LIMIT most FOR UPDATE SKIP LOCKED))
        RETURNING id
    )
    SELECT count(*) FROM pruned
$$;

REVOKE ALL ON ALL FUNCTIONS IN SCHEMA ingest FROM PUBLIC;
