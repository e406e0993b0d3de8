-- Enough of what `old` reaches to bound a walk from `new` exactly: the `stops`, and the mainline
-- up to `floor`. If that takes a commit that is not stored, it is `missing`.
--
-- Usually `old` is on the first-parent line, or a few steps from it. Otherwise its history is read
-- in growing chunks. The unread part lies below a `frontier`, and cannot hold a commit that
-- itself descends from all of that frontier.
CREATE OR REPLACE FUNCTION ingest.exclusions(
    repository int, old text, new text, OUT stops text[], OUT floor bigint, OUT missing text
) LANGUAGE plpgsql STABLE
SET search_path = pg_catalog, pg_temp :keep_to_indexes AS $$
DECLARE
    budget bigint := 256;
    all_read boolean;
    bounded boolean;
    frontier text[];
    lowest text[];  -- those of the range with no parent in it; the rest descend from them
BEGIN
    LOOP
        WITH side AS (
            SELECT *, max(w.place) FILTER (WHERE w.edge) OVER () AS top
            FROM ingest.walk(ARRAY[old], '{}', budget, repository,
                             ingest.line_below(repository, old, budget), to_line => true) w)
        SELECT count(*) < budget, array_agg(sha), coalesce(max(top), 0), ARRAY(
            SELECT unnest(coalesce(parents, ARRAY[sha])) FROM side WHERE (place <= top) IS NOT TRUE
            EXCEPT SELECT sha FROM side WHERE id IS NOT NULL)
        INTO all_read, stops, floor, frontier FROM side;
        missing := NULL;
        EXIT WHEN frontier = '{}';
        stops := stops || frontier;

        WITH side AS (
            SELECT * FROM ingest.walk(
                ARRAY[new], stops, CASE WHEN NOT all_read THEN budget END, repository, floor))
        SELECT all_read OR count(*) < budget, min(sha) FILTER (WHERE id IS NULL), ARRAY(
            SELECT sha FROM side WHERE NOT edge
            EXCEPT SELECT sha FROM side, unnest(parents) parent
                   -- IS TRUE has the set hashed, where a join would loop over it for each parent.
                   WHERE parent IN (SELECT sha FROM side WHERE NOT edge) IS TRUE)
        INTO bounded, missing, lowest FROM side;

        IF bounded AND missing IS NULL THEN
            SELECT unreached.sha INTO missing FROM unnest(lowest) low, LATERAL (
                SELECT unnest(frontier) AS sha
                EXCEPT SELECT w.sha
                       FROM ingest.walk(ARRAY[low], '{}', budget * 2, repository, floor, true) w
            ) unreached LIMIT 1;
            EXIT WHEN missing IS NULL;
        END IF;
        EXIT WHEN all_read;
        budget := budget * 4;
    END LOOP;
END $$;

-- The commits just outside an ingested range, which by the host's word `old` reaches.
-- NULL if no such range has been listed to its end, or if that word is worthless: a host lists by
-- date, so it lists all of `new`, shared or not, when `old` is dated before all of it.
CREATE OR REPLACE FUNCTION ingest.range_boundary(repository int, old text, new text) RETURNS text[]
LANGUAGE sql STABLE AS $$
    WITH range AS (
        SELECT * FROM ingest.ranges
        WHERE new_sha = new COLLATE "C" AND old_sha = old COLLATE "C"
          AND repository_id + 0 = repository AND listed LIMIT 1
    ), members AS (
        SELECT m.sha, c.parents, c.committed_at
        FROM ingest.range_commits m LEFT JOIN ingest.commits c USING (sha)
        WHERE m.job_id = (SELECT job_id FROM range)
    ), boundary AS (
        SELECT new_sha FROM range UNION SELECT unnest(parents) FROM members
        EXCEPT SELECT sha FROM members
    )
    SELECT ARRAY(TABLE boundary) FROM range
    WHERE EXISTS (TABLE boundary) OR (SELECT min(committed_at) FROM members)
        <= (SELECT committed_at FROM ingest.commits WHERE sha = range.old_sha)
$$;

-- A range that was ingested under these two names keeps them until one of them is seen to move.
CREATE OR REPLACE FUNCTION ingest.range_ends(repository int, INOUT old text, INOUT new text)
LANGUAGE plpgsql STABLE
SET search_path = pg_catalog, pg_temp :keep_to_indexes AS $$
DECLARE
    names CONSTANT text[] COLLATE "default" := ARRAY[old, new];
    bases CONSTANT text[] := ARRAY(SELECT substring(name, '^[^~^]*') FROM unnest(names) name);
    refs CONSTANT text[] COLLATE "C" := ingest.spellings(bases[1]) || ingest.spellings(bases[2]) || (
        SELECT default_branch FROM ingest.repositories WHERE id = repository AND 'HEAD' = ANY (bases));
BEGIN
    SELECT r.old_sha, r.new_sha INTO old, new FROM ingest.ranges r
    WHERE r.repository_id = repository AND r.new_name = names[2] AND r.old_name = names[1]
      AND NOT EXISTS (SELECT FROM ingest.ref_updates u
                      WHERE u.repository_id = repository AND u.name = ANY (refs)
                        AND u.seen_at > r.resolved_at)
      AND NOT EXISTS (SELECT FROM unnest(names, ARRAY[r.old_sha, r.new_sha]) side (name, sha),
                          ingest.asked_name(repository, side.name) n
                      WHERE n.confirmed_at > r.resolved_at AND n.sha <> side.sha)
    ORDER BY r.listed DESC, r.resolved_at DESC LIMIT 1;
    IF NOT FOUND THEN
        old := ingest.resolve_bound(repository, names[1]);
        new := ingest.resolve(repository, names[2]);
    END IF;
END $$;

-- The row IDs of OLD..NEW, newest first and never a parent before its child; or NULL, and a commit
-- that is `missing`.
CREATE OR REPLACE FUNCTION ingest.between(
    repository int, old text, new text, OUT ids bigint[], OUT missing text
) LANGUAGE plpgsql STABLE
SET search_path = pg_catalog, pg_temp :keep_to_indexes AS $$
DECLARE
    bounds record := ingest.exclusions(repository, old, new);
    boundary text[];
BEGIN
    IF bounds.missing IS NOT NULL THEN
        boundary := ingest.range_boundary(repository, old, new);
        IF boundary IS NULL THEN
            missing := bounds.missing;
            RETURN;
        END IF;
        bounds.stops := bounds.stops || boundary;
    END IF;
    ids := ARRAY(
        SELECT w.id FROM ingest.sorted_walk(new, bounds.stops, repository, bounds.floor, 0) w
        WHERE NOT w.edge ORDER BY w.clock DESC, w.place DESC);
    IF array_position(ids, NULL) IS NOT NULL THEN
        ids := NULL;
        SELECT w.sha INTO missing
        FROM ingest.walk(ARRAY[new], bounds.stops, NULL, repository, bounds.floor) w
        WHERE w.id IS NULL LIMIT 1;
    END IF;
END $$;

CREATE OR REPLACE FUNCTION ingest.commit_rows(ids bigint[]) RETURNS SETOF git.commits
LANGUAGE sql STABLE AS $$
    SELECT c.* FROM unnest(ids) WITH ORDINALITY member (id), LATERAL (
        SELECT * FROM git.commits
        WHERE sha = (SELECT sha FROM ingest.commits WHERE id = member.id) OFFSET 0) c
    ORDER BY member.ordinality
$$;

CREATE OR REPLACE FUNCTION git.commits_between(repository text, old text, new text)
RETURNS SETOF git.commits LANGUAGE plpgsql STABLE STRICT SECURITY DEFINER
SET search_path = pg_catalog, pg_temp :keep_to_indexes AS $$
DECLARE
    here CONSTANT int := ingest.repository_id(repository);
    ends CONSTANT record := ingest.range_ends(here, old, new);
    members CONSTANT record := ingest.between(here, ends.old, ends.new);
BEGIN
    PERFORM ingest.refuse_missing(members.missing);
    RETURN QUERY SELECT * FROM ingest.commit_rows(members.ids);
END $$;

COMMENT ON FUNCTION git.commits_between IS
    'As git rev-list old..new: newest first, and never a parent before its child.';
