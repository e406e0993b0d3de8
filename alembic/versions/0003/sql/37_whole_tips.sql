-- Which tips have a whole history, for worker/jobs/crawl/frontier.py.

CREATE OR REPLACE FUNCTION ingest.gap_row(repository int, id text) RETURNS SETOF boolean
LANGUAGE sql STABLE AS $$
    SELECT true FROM ingest.frontier WHERE repository_id = repository AND sha = id COLLATE "C"
$$;

-- Follows first parents and shortcuts down to a gap, or else to the end. It leaves shortcuts at
-- the tip and at one commit in 64, so that no later walk is long.
CREATE OR REPLACE FUNCTION ingest.line_ends_in_gap(repository int, tip text) RETURNS boolean
LANGUAGE plpgsql
SET search_path = pg_catalog, pg_temp
SET jit = off SET plan_cache_mode = force_generic_plan SET max_parallel_workers_per_gather = 0
SET enable_seqscan = off SET enable_bitmapscan = off SET enable_indexscan = on
SET enable_hashjoin = off SET enable_mergejoin = off SET enable_nestloop = on
SET enable_material = off SET enable_memoize = off AS $$
DECLARE
    bottom text;
BEGIN
    WITH RECURSIVE line (depth, sha) AS (
        SELECT 0, tip COLLATE "C"
        UNION ALL
        SELECT depth + 1, coalesce(
            (SELECT ancestor FROM ingest.shortcuts s
             WHERE repository_id = repository AND s.sha = line.sha),
            (SELECT parents[1] FROM ingest.commits c WHERE c.sha = line.sha))
        FROM line WHERE sha IS NOT NULL AND (SELECT * FROM ingest.gap_row(repository, sha)) IS NULL
    ), last AS (
        SELECT * FROM line WHERE sha IS NOT NULL ORDER BY depth DESC LIMIT 1
    ), noted AS (
        INSERT INTO ingest.shortcuts (repository_id, sha, ancestor)
        SELECT repository, sha, (SELECT sha FROM last) FROM line
        WHERE (depth = 0 OR sha < '04') AND depth < (SELECT depth FROM last) - 1
        ON CONFLICT (repository_id, sha) DO UPDATE SET ancestor = excluded.ancestor
    )
    SELECT sha INTO bottom FROM last;
    RETURN EXISTS (SELECT FROM ingest.gap_row(repository, bottom));
END $$;

-- The nearest gap below any of these commits, or NULL. Below a complete ref there is none.
CREATE OR REPLACE FUNCTION ingest.gap_below(repository int, tips text[]) RETURNS text
LANGUAGE plpgsql STABLE
SET search_path = pg_catalog, pg_temp
SET jit = off SET plan_cache_mode = force_generic_plan SET max_parallel_workers_per_gather = 0
SET enable_seqscan = off SET enable_bitmapscan = off SET enable_indexscan = on
SET enable_hashjoin = off SET enable_mergejoin = off SET enable_nestloop = on
SET enable_material = off SET enable_memoize = off AS $$
BEGIN
    RETURN (
        WITH RECURSIVE below (sha) AS (
            SELECT unnest(tips) COLLATE "C"
            UNION
            SELECT unnest((SELECT parents FROM ingest.commits c WHERE c.sha = below.sha)) FROM below
            WHERE (sha IN (SELECT sha FROM ingest.refs
                           WHERE repository_id = repository AND history_complete)) IS NOT TRUE
        )
        SELECT sha FROM below WHERE (SELECT * FROM ingest.gap_row(repository, sha)) LIMIT 1);
END $$;

-- The tips with no gap anywhere below them. No page may be awaited.
--
-- Those with one are all that a climb from the gaps reaches. Under --since that is the whole stored
-- history, so a long climb is the last resort. EXCEPT and IS TRUE have sets hashed, where a join
-- would be a nested loop.
CREATE OR REPLACE FUNCTION ingest.whole_tips(repository int, tips text[]) RETURNS SETOF text
LANGUAGE plpgsql
SET search_path = pg_catalog, pg_temp
SET jit = off SET plan_cache_mode = force_generic_plan SET max_parallel_workers_per_gather = 0
SET enable_seqscan = off SET enable_bitmapscan = off SET enable_indexscan = on
SET enable_hashjoin = off SET enable_mergejoin = off SET enable_nestloop = on
SET enable_material = off SET enable_memoize = off AS $$
DECLARE
    gaps CONSTANT text[] := ARRAY(SELECT sha FROM ingest.frontier WHERE repository_id = repository);
    short CONSTANT int := cardinality(gaps) + 32;
    above text[] := ARRAY(SELECT ingest.climb(gaps, NULL, short));
BEGIN
    tips := ARRAY(SELECT tip FROM unnest(tips) tip
                  WHERE (SELECT * FROM ingest.walked_row(repository, tip)));
    IF cardinality(above) = short THEN
        tips := ARRAY(SELECT tip FROM unnest(tips) tip
                      WHERE NOT ingest.line_ends_in_gap(repository, tip));
        IF tips <> '{}' AND ingest.gap_below(repository, tips) IS NOT NULL THEN
            above := ARRAY(
                SELECT tip FROM unnest(tips) tip
                WHERE (tip IN (SELECT ingest.climb(gaps, NULL, NULL))) IS TRUE);
            -- Their gaps are off the first-parent line. Each search may be long, so only a few.
            INSERT INTO ingest.shortcuts (repository_id, sha, ancestor)
            SELECT repository, tip, gap
            FROM unnest(above[:8]) tip, ingest.gap_below(repository, ARRAY[tip]) gap WHERE gap <> tip
            ON CONFLICT (repository_id, sha) DO UPDATE SET ancestor = excluded.ancestor;
        END IF;
    END IF;
    RETURN QUERY SELECT unnest(tips) EXCEPT SELECT unnest(above);
END $$;

REVOKE ALL ON ALL FUNCTIONS IN SCHEMA ingest FROM PUBLIC;
