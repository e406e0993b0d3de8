-- Makes `sha` the top of the repository's mainline. The history below it must be whole.
CREATE OR REPLACE FUNCTION ingest.extend_mainline(repository_id int, sha text) RETURNS void
LANGUAGE plpgsql
SET search_path = pg_catalog, pg_temp
SET jit = off SET plan_cache_mode = force_generic_plan SET max_parallel_workers_per_gather = 0
SET enable_seqscan = off SET enable_bitmapscan = off SET enable_indexscan = on
SET enable_hashjoin = off SET enable_mergejoin = off SET enable_nestloop = on
SET enable_material = off SET enable_memoize = off AS $$
DECLARE
    repository CONSTANT int := repository_id;
    tip CONSTANT text COLLATE "C" := sha;
    top bigint := (SELECT max(m.place) FROM ingest.mainline m WHERE m.repository_id = repository);
    fork bigint := 0;
BEGIN
    IF top IS NOT NULL THEN
        WITH RECURSIVE line (next, place) AS (
            SELECT tip, NULL::bigint
            UNION
            SELECT c.parents[1], (SELECT m.place FROM ingest.landing(repository, c.id) m
                                  WHERE ingest.on_line(m.place))
            FROM line, LATERAL (SELECT * FROM ingest.commits c WHERE c.sha = line.next OFFSET 0) c
            WHERE line.place IS NULL
        )
        SELECT coalesce(max(line.place), 0) INTO fork FROM line;
        DELETE FROM ingest.mainline m WHERE m.repository_id = repository AND m.place > fork;
    END IF;

    INSERT INTO ingest.mainline (commit_id, repository_id, place, clock)
    SELECT w.id, repository, w.place, w.clock
    FROM ingest.sorted_walk(tip, '{}', CASE WHEN fork > 0 THEN repository END, fork, fork,
                            among => CASE WHEN top IS NULL THEN repository END) w
    WHERE NOT w.edge
    ORDER BY w.place;
END $$;

REVOKE ALL ON ALL FUNCTIONS IN SCHEMA ingest FROM PUBLIC;
