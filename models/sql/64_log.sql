-- The rows of git.log, for two IDs. With `paths`, only the dependencies that those touch.
CREATE OR REPLACE FUNCTION ingest.log(here int, old text, new text, deps boolean, paths text[])
RETURNS TABLE (repository text, sha text, dependency text, rolled_by text, removed boolean,
               reverted_by text, net boolean, problem text)
LANGUAGE plpgsql STABLE
SET search_path = pg_catalog, pg_temp :keep_to_indexes AS $$
DECLARE
    d record;
BEGIN
    RETURN QUERY
    SELECT (SELECT url FROM ingest.repositories WHERE id = here), l.sha, NULL, NULL, l.removed,
           l.reverted_by, l.net, NULL
    FROM ingest.range_log(here, old, new) l WHERE NOT l.removed;
    FOR d IN SELECT * FROM ingest.range_dependencies(here, old, new, paths) WHERE deps LOOP
        RETURN QUERY
        SELECT r.repository, r.sha, d.path, r.rolled_by, r.removed, r.reverted_by, r.net, r.problem
        FROM ingest.dependency_rows(d.repository_id, d.url, d.old_sha, d.added, d.removed,
                                    d.added_by || d.removed_by, d.problem) r;
    END LOOP;
END $$;

-- In plain SQL, since PL/pgSQL lets no argument and column share the name `repository`.
CREATE OR REPLACE FUNCTION git.log(repository text, old text, new text, deps boolean DEFAULT false)
RETURNS TABLE (repository text, sha text, dependency text, rolled_by text, removed boolean,
               reverted_by text, net boolean, problem text)
LANGUAGE sql STABLE STRICT SECURITY DEFINER
SET search_path = pg_catalog, pg_temp :keep_to_indexes AS $$
    SELECT l.* FROM ingest.repository_id($1) here, ingest.range_ends(here, $2, $3) ends,
        ingest.log(here, ends.old, ends.new, $4, NULL) l
$$;

COMMENT ON FUNCTION git.log IS
    'The commits of old..new, newest first, with what is reverted and what is the net change. '
    'With deps, then those of each dependency that moved.';
