-- Which refs have a change: what history proposes, and what the files have said of that.

-- Those with these names, or with NULL all, but for Gerrit's review notes.
CREATE OR REPLACE FUNCTION ingest.code_refs(repository int, names text[])
RETURNS SETOF ingest.refs LANGUAGE sql STABLE AS $$
    SELECT * FROM ingest.refs f
    WHERE f.repository_id = repository AND f.name NOT LIKE 'refs/changes/%/meta'
      AND (names IS NULL OR f.name IN (SELECT unnest(names) COLLATE "C"))
$$;

-- Each ref's status by history, in the story of `root`, which is one of those that `start` is in.
CREATE OR REPLACE FUNCTION ingest.history_status(repository int, start text, root text, names text[])
RETURNS TABLE (ref text, tip text, status text, sha text, evidence text) LANGUAGE plpgsql STABLE
SET search_path = pg_catalog, pg_temp :keep_to_indexes
SET enable_hashjoin = on  -- it joins the refs to a function's rows, which have no index
AS $$
DECLARE
    members text[] COLLATE "C";
    applies boolean[];
    evidences text[];
    tips text[];
BEGIN
    SELECT array_agg(m.sha ORDER BY m.place), array_agg(m.applies ORDER BY m.place),
           array_agg(m.evidence ORDER BY m.place)
    INTO members, applies, evidences
    FROM ingest.stories_of(repository, start) m WHERE m.root = history_status.root;
    tips := members || ARRAY(SELECT f.sha FROM ingest.code_refs(repository, names) f);
    RETURN QUERY
    WITH reach AS MATERIALIZED (
        SELECT r.tip COLLATE "C", r.reached FROM ingest.members_reached(repository, tips, members) r
    ), verdict AS MATERIALIZED (
        SELECT alike.tips, ingest.decider(alike.reached, ARRAY(
                   SELECT r.reached FROM reach r WHERE r.tip = ANY (members)
                   ORDER BY array_position(members, r.tip)), applies) AS member
        FROM (SELECT r.reached, array_agg(r.tip) AS tips FROM reach r GROUP BY r.reached) alike
    )
    SELECT f.name, f.sha,
           CASE WHEN applies[v.member] THEN 'has' WHEN v.member IS NOT NULL THEN 'reverted'
                WHEN f.history_complete THEN 'lacks' ELSE 'unknown' END,
           members[v.member], evidences[v.member]
    -- A full join can only be hashed, where a left one might loop over every ref for each.
    FROM ingest.code_refs(repository, names) f
    FULL JOIN (SELECT unnest(v.tips) AS tip, v.member FROM verdict v) v ON v.tip = f.sha
    WHERE coalesce(f.name, '') <> ''
    ORDER BY f.name;
END $$;

-- The same, with the verdicts. A ref that has moved since, or was never checked, follows the newest
-- checked commit below it, unless history has had news of the change between the two.
CREATE OR REPLACE FUNCTION ingest.contains(repository int, start text, root text)
RETURNS TABLE (ref text, status text, sha text, evidence text, checked boolean, confirmed boolean,
               paths text[])
LANGUAGE plpgsql STABLE
SET search_path = pg_catalog, pg_temp :keep_to_indexes
SET enable_hashjoin = on  -- it joins functions' rows, which have no index
AS $$
DECLARE
    judged text[];
BEGIN
    SELECT array_agg(v.tip ORDER BY c.committed_at DESC, v.tip) INTO judged
    FROM ingest.verdicts v, LATERAL (SELECT * FROM ingest.commits c WHERE c.sha = v.tip OFFSET 0) c
    WHERE v.repository_id = repository AND v.change = root COLLATE "C" AND v.confirmed
    HAVING bool_or(v.status IS NOT NULL);
    RETURN QUERY
    WITH proposed AS MATERIALIZED (
        SELECT h.*, own.confirmed, own.tip AS own_tip
        FROM ingest.history_status(repository, start, root, NULL) h LEFT JOIN LATERAL (
            SELECT v.tip, v.confirmed FROM ingest.verdicts v
            WHERE (v.repository_id, v.change, v.tip) = (repository, root COLLATE "C", h.tip COLLATE "C")
              AND v.basis IS NOT DISTINCT FROM h.sha COLLATE "C" AND v.confirmed IS NOT NULL
            OFFSET 0) own ON true
    ), below AS MATERIALIZED (
        SELECT r.tip, judged[position(B'1' IN r.reached)] AS judged_tip
        FROM ingest.members_reached(
            repository, ARRAY(SELECT p.tip FROM proposed p WHERE p.own_tip IS NULL), judged) r
        WHERE judged IS NOT NULL AND EXISTS (SELECT FROM proposed p WHERE p.own_tip IS NULL)
    )
    SELECT p.ref, coalesce(v.status, p.status),
           CASE WHEN v.status IS NULL THEN p.sha ELSE v.sha COLLATE "default" END,
           CASE WHEN v.status IS NULL THEN p.evidence ELSE 'files' END,
           p.own_tip IS NOT NULL, p.confirmed IS TRUE, coalesce(v.paths COLLATE "default", '{}')
    -- A full join can only be hashed, where a left one might loop over every ref for each.
    FROM proposed p FULL JOIN below b ON b.tip = p.tip LEFT JOIN LATERAL (
        SELECT * FROM ingest.verdicts v
        WHERE (v.repository_id, v.change, v.tip)
            = (repository, root COLLATE "C", coalesce(p.own_tip, b.judged_tip COLLATE "C"))
          AND v.basis IS NOT DISTINCT FROM p.sha COLLATE "C" OFFSET 0) v ON true
    WHERE coalesce(p.ref, '') <> ''
    ORDER BY p.ref COLLATE "C";
END $$;

CREATE OR REPLACE FUNCTION git.contains(repository text, revision text)
RETURNS TABLE (ref text, status text, sha text, evidence text, checked boolean, confirmed boolean,
               paths text[])
LANGUAGE plpgsql STABLE STRICT SECURITY DEFINER
SET search_path = pg_catalog, pg_temp :keep_to_indexes AS $$
DECLARE
    here CONSTANT int := ingest.repository_id(repository);
    start CONSTANT text := ingest.resolve(here, revision);
    roots CONSTANT text[] :=
        ARRAY(SELECT m.root FROM ingest.stories_of(here, start) m WHERE m.sha = start);
BEGIN
    IF cardinality(roots) > 1 THEN
        RAISE too_many_rows USING
            MESSAGE = format('commit %s is in the stories of several changes: %s',
                             start, array_to_string(roots, ', ')),
            HINT = 'Ask about one of those.';
    END IF;
    RETURN QUERY SELECT * FROM ingest.contains(here, start, roots[1]);
END $$;

COMMENT ON FUNCTION git.contains IS
    'For each ref, whether it has a change, lacks it or has reverted it, and whether its files '
    'confirm that.';

CREATE OR REPLACE FUNCTION git.fix_status(repository text, revision text)
RETURNS TABLE (ref text, status text, sha text, evidence text)
LANGUAGE sql STABLE STRICT SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
    SELECT c.ref, c.status, c.sha, c.evidence FROM git.contains($1, $2) c
$$;

COMMENT ON FUNCTION git.fix_status IS 'The first four columns of git.contains.';
