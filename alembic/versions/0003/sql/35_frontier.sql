-- Walks between a repository's tips and its gaps, for worker/jobs/crawl/frontier.py.

CREATE OR REPLACE FUNCTION ingest.walked_row(repository int, id text) RETURNS SETOF boolean
LANGUAGE sql STABLE AS $$
    SELECT true FROM ingest.walked WHERE repository_id = repository AND sha = id COLLATE "C"
$$;

-- The stored and unwalked history below one commit: a walk that needs no request.
-- OFFSET 0 keeps each step an index probe.
CREATE OR REPLACE FUNCTION ingest.stored_below(repository int, start text, since bigint)
RETURNS TABLE (sha text, parents text[], seconds bigint) LANGUAGE sql STABLE AS $$
    WITH RECURSIVE below AS (
        SELECT sha, parents, committed_at FROM ingest.commits WHERE sha = start COLLATE "C"
        UNION
        SELECT c.* FROM below, unnest(below.parents) parent, LATERAL (
            SELECT sha, parents, committed_at FROM ingest.commits WHERE sha = parent OFFSET 0) c
        WHERE (SELECT * FROM ingest.walked_row(repository, parent)) IS NULL
          AND (extract(epoch FROM below.committed_at) < since) IS NOT TRUE
    )
    SELECT sha, parents, extract(epoch FROM committed_at)::bigint FROM below
$$;

-- Unwalks what ended pages did not bring, and parks the top of each hole for the crawl.
-- No page of the repository may be open, since a hole's top is known by its stored child.
CREATE OR REPLACE FUNCTION ingest.reclaim_pages(repository int, crawl bigint, side_rank int)
RETURNS void LANGUAGE sql AS $$
    WITH awaited AS (
        DELETE FROM ingest.awaited_commits WHERE repository_id = repository RETURNING origin, shas
    ), lost AS (
        SELECT DISTINCT ON (asked) asked AS sha, origin FROM awaited, unnest(shas) asked
        WHERE (SELECT true FROM ingest.commits c
               WHERE c.sha = asked AND ingest.holds(repository, c.id)) IS NULL
          AND (SELECT * FROM ingest.walked_row(repository, asked))
    ), unwalked AS (
        DELETE FROM ingest.walked
        WHERE repository_id = repository AND sha = ANY (ARRAY(SELECT sha FROM lost))
    )
    INSERT INTO ingest.frontier (repository_id, sha, origin, crawl_job_id, parked, rank)
    SELECT repository, sha, origin, crawl, true, side_rank FROM lost
    WHERE sha = origin OR (SELECT true FROM ingest.commit_parents WHERE parent = sha LIMIT 1)
       OR sha IN (SELECT sha FROM ingest.pending_refs WHERE repository_id = repository)
    ON CONFLICT DO NOTHING
$$;

-- Gives a crawl the gaps that earlier ones left below these tips. True if there are any.
-- It walks down from the tips only through commits that have such a gap below them.
-- IS TRUE makes IN a hashed look-up, where a join would be a nested loop.
CREATE OR REPLACE FUNCTION ingest.take_gaps(
    repository int, crawl bigint, side_rank int, since bigint, tips text[]
) RETURNS boolean LANGUAGE sql AS $$
    WITH RECURSIVE dormant AS (
        SELECT sha FROM ingest.frontier
        WHERE repository_id = repository AND crawl_job_id IS NULL AND (time < since) IS NOT TRUE
    ), above AS (
        SELECT ingest.climb(ARRAY(TABLE dormant), NULL, NULL) AS sha
    ), reached (sha) AS (
        SELECT tip COLLATE "C" FROM unnest(tips) tip WHERE EXISTS (TABLE dormant)
        UNION
        SELECT parent FROM reached, unnest((SELECT parents FROM ingest.commits c
                                            WHERE c.sha = reached.sha)) parent
        WHERE (parent IN (TABLE above)) IS TRUE
    ), taken AS (
        UPDATE ingest.frontier SET crawl_job_id = crawl, base = NULL, rank = least(rank, side_rank)
        WHERE repository_id = repository
          AND sha = ANY (ARRAY(SELECT sha FROM dormant WHERE (sha IN (TABLE reached)) IS TRUE))
        RETURNING true
    )
    SELECT EXISTS (TABLE taken)
$$;

-- What `verify` looks for, from the stored rows alone. A crawl has walked the `lost` commits.
CREATE OR REPLACE FUNCTION ingest.gaps(
    repository int, OUT lost text[], OUT missing_parents text[], OUT incomplete text[]
) LANGUAGE sql STABLE AS $$
    WITH held AS NOT MATERIALIZED (
        SELECT c.sha, c.parents, ingest.is_whole(c) AS whole
        FROM ingest.repository_commits m JOIN ingest.commits c ON c.id = m.commit_id
        WHERE m.repository_id = repository
    )
    SELECT ARRAY(SELECT sha FROM ingest.walked WHERE repository_id = repository
                 EXCEPT SELECT sha FROM held ORDER BY 1),
           ARRAY(SELECT unnest(parents) FROM held EXCEPT SELECT sha FROM held ORDER BY 1),
           ARRAY(SELECT sha FROM held WHERE NOT whole ORDER BY 1)
$$;

-- Git's own walk of a range, one commit at a time, for a host that refuses +log: fetch the missing
-- parent of the newest commit on either side, until the new side has none. Gives that parent, or
-- else the members.
CREATE OR REPLACE FUNCTION ingest.range_by_graph(
    old_sha text, new_sha text, OUT missing text, OUT members text[]
) LANGUAGE sql STABLE AS $$
    WITH old AS (SELECT * FROM ingest.reach(old_sha, '{}', 20000)),
         new AS (SELECT * FROM ingest.reach(new_sha, ARRAY(SELECT sha FROM old), NULL))
    SELECT (SELECT sha FROM (TABLE new UNION ALL TABLE old) side
            WHERE NOT stored AND EXISTS (SELECT FROM new WHERE NOT stored)
            ORDER BY (SELECT max(c.committed_at) FROM ingest.commit_parents p, ingest.commits c
                      WHERE p.parent = side.sha AND c.id = p.commit_id) DESC, sha LIMIT 1),
           ARRAY(SELECT sha FROM new)
$$;

REVOKE ALL ON ALL FUNCTIONS IN SCHEMA ingest FROM PUBLIC;
