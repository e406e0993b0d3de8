-- Each function was written for its indexes, and must keep to them whatever the caller's session
-- has set and however stale the statistics are. A fixed search_path makes SECURITY DEFINER safe.
-- Functions in plain SQL are left alone, since a setting would stop Postgres from inlining them.
DO $$
DECLARE
    routine regprocedure;
BEGIN
    FOR routine IN
        SELECT p.oid FROM pg_proc p JOIN pg_language l ON l.oid = p.prolang
        WHERE p.pronamespace IN ('git'::regnamespace, 'ingest'::regnamespace)
          AND l.lanname = 'plpgsql'
    LOOP
        EXECUTE format(
            'ALTER FUNCTION %s SET search_path = pg_catalog, pg_temp SET jit = off
             SET plan_cache_mode = force_generic_plan SET max_parallel_workers_per_gather = 0
             SET enable_seqscan = off SET enable_bitmapscan = off SET enable_indexscan = on
             SET enable_hashjoin = off SET enable_mergejoin = off SET enable_nestloop = on
             SET enable_material = off SET enable_memoize = off', routine);
    END LOOP;
END $$;

-- This one joins a walk to itself.
ALTER FUNCTION ingest.sorted_walk SET enable_hashjoin = on SET work_mem = '64MB';

REVOKE ALL ON ALL FUNCTIONS IN SCHEMA ingest FROM PUBLIC;
-- Whoever may use schema git may call its reading functions. This one needs a grant of its own.
REVOKE ALL ON FUNCTION git.enqueue FROM PUBLIC;
