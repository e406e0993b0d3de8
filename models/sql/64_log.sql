-- The places in `ids` of the first `most` commits that touch one of `paths`, or with NULL of any.
-- `prefix` is their repository's folder in the checkout. A commit whose files are not known may
-- touch any path. A merge lists none, so `merges` says which of those count; NULL is all of them,
-- unless there are paths. OFFSET 0 prevents a join with every file change.
CREATE OR REPLACE FUNCTION ingest.touching(
    ids bigint[], prefix text, paths text[], most bigint, merges bigint[]
) RETURNS int[] LANGUAGE plpgsql STABLE
SET search_path = pg_catalog, pg_temp :keep_to_indexes AS $$
DECLARE
    folders CONSTANT text[] := ARRAY(SELECT p || '/' FROM unnest(paths) p WHERE NOT p ^@ '/');
    -- With a leading slash, a whole file's name. A glob may give thousands, so they are looked up.
    files CONSTANT jsonb := jsonb_object(paths, paths);
BEGIN
    RETURN ARRAY(
        SELECT l.place FROM unnest(ids) WITH ORDINALITY l (id, place)
        WHERE l.id = ANY (merges) OR paths IS NULL AND (
            merges IS NULL OR NOT EXISTS (SELECT FROM ingest.merge_parents p WHERE p.commit_id = l.id)
        ) OR paths IS NOT NULL AND EXISTS (
            SELECT FROM ingest.file_changes f,
                LATERAL (SELECT p.path FROM ingest.paths p WHERE p.id = f.path_id OFFSET 0) p
            WHERE f.commit_id = l.id AND (prefix || p.path || '/' ^@ ANY (folders)
                                          OR prefix || f.source_path || '/' ^@ ANY (folders)
                                          OR files ?| ARRAY['/' || prefix || p.path,
                                                            '/' || prefix || f.source_path])
            OFFSET 0
        ) OR (SELECT NOT ingest.has_files(c) FROM ingest.commits c WHERE c.id = l.id)
        LIMIT most);
END $$;

-- OLD..NEW and NEW..OLD. A caller that asks for several pages keeps this, with the old end's
-- ingest.history as `shared`, and hands it to ingest.log.
CREATE OR REPLACE FUNCTION ingest.range_walks(here int, old text, new text) RETURNS jsonb
LANGUAGE plpgsql STABLE
SET search_path = pg_catalog, pg_temp :keep_to_indexes AS $$
DECLARE
    own CONSTANT record := ingest.between(here, old, new);
BEGIN
    IF own.ids IS NULL THEN
        RETURN jsonb_build_object('missing', own.missing);
    END IF;
    RETURN jsonb_build_object('added', own.ids::text,
                              'dropped', ingest.left_behind(here, old, new, own.ids)::text);
END $$;

-- The rows of git.log, for two IDs: with `paths` those that touch one, and of those the `most`
-- that follow the first `skip`. Rows before a page are only counted. `deps` is NULL, or the rows of
-- ingest.range_dependencies, which the caller may need too.
CREATE OR REPLACE FUNCTION ingest.log(
    here int, old text, new text, deps jsonb, paths text[] DEFAULT NULL,
    skip bigint DEFAULT 0, most bigint DEFAULT NULL, walks jsonb DEFAULT NULL,
    merges bigint[] DEFAULT NULL
) RETURNS TABLE (repository text, sha text, dependency text, rolled_by text, removed boolean,
                 reverted_by text, net boolean, problem text)
LANGUAGE plpgsql STABLE
SET search_path = pg_catalog, pg_temp :keep_to_indexes AS $$
DECLARE
    walked CONSTANT jsonb := coalesce(walks, ingest.range_walks(here, old, new));
    own CONSTANT bigint[] := walked ->> 'added';
    last CONSTANT bigint := skip + most;
    places int[] := ingest.touching(own, '', paths, last, merges);
    counted bigint := cardinality(places);
    d record;
    ids bigint[];
    rolls text[];
    gained int;
BEGIN
    PERFORM ingest.refuse_missing(walked ->> 'missing');
    IF counted > skip THEN
        RETURN QUERY
        SELECT (SELECT url FROM ingest.repositories WHERE id = here), l.sha, NULL, NULL, false,
               l.reverted_by, l.net, NULL
        FROM ingest.log_rows(here, old, own, (walked ->> 'dropped')::bigint[], places[skip + 1 :],
                             walked -> 'shared') l;
    END IF;

    FOR d IN
        SELECT * FROM jsonb_to_recordset(deps) AS (
            path text, url text, repository_id int, old_sha text, added text[], removed text[],
            added_by text[], removed_by text[], problem text)
    LOOP
        EXIT WHEN counted = last;
        ids := ARRAY(SELECT (SELECT c.id FROM ingest.commits c WHERE c.sha = member.sha COLLATE "C")
                     FROM unnest(d.added || d.removed) member (sha));
        places := ingest.touching(ids, d.path || '/', paths, last - counted, merges);
        IF counted + cardinality(places) > greatest(skip, counted) THEN
            rolls := d.added_by || d.removed_by;
            gained := cardinality(d.added);
            RETURN QUERY
            SELECT coalesce((SELECT r.url FROM ingest.repositories r WHERE r.id = CASE
                             WHEN ingest.holds(d.repository_id, l.id) THEN d.repository_id
                             ELSE ingest.holder(l.sha) END), d.url),
                   l.sha, d.path, rolls[l.place], l.place > gained, l.reverted_by, l.net, NULL
            FROM ingest.log_rows(d.repository_id, d.old_sha, ids[: gained], ids[gained + 1 :],
                                 places[skip - counted + 1 :]) l;
        END IF;
        counted := counted + cardinality(places);
        EXIT WHEN counted = last;
        CONTINUE WHEN d.problem IS NULL;
        counted := counted + 1;
        RETURN QUERY
        SELECT d.url, NULL, d.path, NULL, false, NULL, NULL::boolean, d.problem WHERE counted > skip;
    END LOOP;
END $$;

-- In plain SQL, since PL/pgSQL lets no argument and column share the name `repository`.
CREATE OR REPLACE FUNCTION git.log(repository text, old text, new text, deps boolean DEFAULT false)
RETURNS TABLE (repository text, sha text, dependency text, rolled_by text, removed boolean,
               reverted_by text, net boolean, problem text)
LANGUAGE sql STABLE STRICT SECURITY DEFINER
SET search_path = pg_catalog, pg_temp :keep_to_indexes AS $$
    SELECT l.* FROM ingest.repository_id($1) here, ingest.range_ends(here, $2, $3) ends,
        ingest.log(here, ends.old, ends.new, (
            SELECT jsonb_agg(d) FROM ingest.range_dependencies(here, ends.old, ends.new, NULL) d
            WHERE $4)) l
$$;

COMMENT ON FUNCTION git.log IS
    'The commits of old..new, newest first, with what is reverted and what is the net change. '
    'With deps, then those of each dependency that moved.';
