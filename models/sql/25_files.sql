-- The history of `tip`: the mainline up to `floor`, and the `rest` as an object from a commit's row
-- ID to its [clock, place]. It raises at a gap, if it must be `whole`.
CREATE OR REPLACE FUNCTION ingest.history(
    repository int, tip text, whole boolean DEFAULT true, OUT floor bigint, OUT rest jsonb
) LANGUAGE plpgsql STABLE
SET search_path = pg_catalog, pg_temp :keep_to_indexes AS $$
DECLARE
    has_gap boolean;
BEGIN
    floor := ingest.line_below(repository, tip, NULL);
    SELECT jsonb_object_agg(w.id, ARRAY[w.clock, w.place]) FILTER (WHERE w.id IS NOT NULL),
           bool_or(w.id IS NULL)
    INTO rest, has_gap FROM ingest.sorted_walk(tip, '{}', repository, floor, floor) w WHERE NOT w.edge;
    IF has_gap AND whole THEN
        PERFORM ingest.refuse_missing(min(w.sha))
        FROM ingest.walk(ARRAY[tip], '{}', NULL, repository, floor) w WHERE w.id IS NULL;
    END IF;
END $$;

CREATE OR REPLACE FUNCTION git.commits_of(repository text, revision text)
RETURNS SETOF git.commits LANGUAGE plpgsql STABLE STRICT SECURITY DEFINER
SET search_path = pg_catalog, pg_temp :keep_to_indexes AS $$
DECLARE
    here CONSTANT int := ingest.repository_id(repository);
    history CONSTANT record := ingest.history(here, ingest.resolve(here, revision));
    ids CONSTANT bigint[] := ARRAY(
        SELECT id FROM (
            SELECT m.commit_id, m.clock, m.place FROM ingest.mainline m
            WHERE m.repository_id = here AND m.place <= history.floor
            UNION ALL
            SELECT key::bigint, (value -> 0)::bigint, (value -> 1)::bigint
            FROM jsonb_each(history.rest)) member (id, clock, place)
        ORDER BY clock DESC, place DESC);
BEGIN
    RETURN QUERY SELECT * FROM ingest.commit_rows(ids);
END $$;

COMMENT ON FUNCTION git.commits_of IS
    'As git rev-list revision: newest first, and never a parent before its child.';

-- Where a commit stands in such a history; no row if it is not in it.
-- + 0 keeps the planner from reading the mainline by place, all the way up to the floor.
CREATE OR REPLACE FUNCTION ingest.standing(repository int, floor bigint, rest jsonb, id bigint)
RETURNS TABLE (clock bigint, place bigint) LANGUAGE sql STABLE AS $$
    SELECT m.clock, m.place FROM ingest.landing(repository, id) m WHERE m.place + 0 <= floor
    UNION ALL
    SELECT (rest -> id::text -> 0)::bigint, (rest -> id::text -> 1)::bigint WHERE rest ? id::text
$$;

-- As `git log --follow`: newest first, and under its former name from each rename or copy on.
-- Each OFFSET 0 starts from the few commits in question, where a join might start from the history.
CREATE OR REPLACE FUNCTION git.file_history(repository text, path text, revision text DEFAULT NULL)
RETURNS SETOF git.file_changes LANGUAGE plpgsql STABLE SECURITY DEFINER
SET search_path = pg_catalog, pg_temp :keep_to_indexes AS $$
DECLARE
    name text COLLATE "default" := path;  -- the collation of the indexes, whatever the caller's
    here int;
    floor bigint;
    rest jsonb;
    unlisted text;
    path_ids bigint[];
    hit record;
    former text;
    since_clock bigint := ingest.highest_place();
    since_place bigint := ingest.highest_place();
    ids bigint[] := '{}';
    positions int[] := '{}';
BEGIN
    IF repository IS NULL OR name IS NULL THEN
        RETURN;
    END IF;
    here := ingest.repository_id(repository);
    SELECT * INTO floor, rest
    FROM ingest.history(here, ingest.resolve(here, coalesce(revision, 'HEAD')));

    SELECT c.sha INTO unlisted
    FROM ingest.commits c, LATERAL (SELECT FROM ingest.standing(here, floor, rest, c.id) OFFSET 0) s
    WHERE NOT c.files_known AND cardinality(c.parents) < 2 LIMIT 1;
    IF FOUND THEN
        RAISE no_data_found USING
            MESSAGE = format('the answer depends on commit %s, whose files are not stored',
                             unlisted),
            HINT = 'Ingest it again from its host, or read what is known from git.file_changes.';
    END IF;

    WHILE name IS NOT NULL LOOP
        former := NULL;
        path_ids := ARRAY(SELECT p.id FROM ingest.paths p WHERE p.path = name);
        FOR hit IN
            SELECT f.*, s.clock, s.place FROM (
                SELECT f.commit_id, f.position, f.source_path
                FROM ingest.file_changes f WHERE f.path_id = ANY (path_ids)
                UNION ALL
                SELECT f.commit_id, f.position, NULL
                FROM ingest.file_changes f
                WHERE f.source_path = name AND f.change = 'rename' AND f.path_id <> ALL (path_ids)
            ) f, LATERAL (SELECT * FROM ingest.standing(here, floor, rest, f.commit_id) OFFSET 0) s
            WHERE (s.clock, s.place) < (since_clock, since_place)
            ORDER BY s.clock DESC, s.place DESC, f.position
        LOOP
            EXIT WHEN former IS NOT NULL AND hit.place <> since_place;
            ids := ids || hit.commit_id;
            positions := positions || hit.position;
            former := coalesce(former, hit.source_path);
            since_clock := hit.clock;
            since_place := hit.place;
        END LOOP;
        name := former;
    END LOOP;

    RETURN QUERY
    SELECT f.* FROM unnest(ids, positions) WITH ORDINALITY kept (id, place), LATERAL (
        SELECT * FROM git.file_changes f
        WHERE f.sha = (SELECT c.sha FROM ingest.commits c WHERE c.id = kept.id)
          AND f.position = kept.place OFFSET 0) f
    ORDER BY kept.ordinality;
END $$;

COMMENT ON FUNCTION git.file_history IS
    'As git log --follow: newest first, from a revision or else the default branch.';
