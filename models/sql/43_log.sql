-- In plain SQL, since PL/pgSQL lets no argument and column share the name `repository`.
CREATE OR REPLACE FUNCTION git.log(repository text, old text, new text, deps boolean DEFAULT false)
RETURNS TABLE (repository text, sha text, dependency text, rolled_by text, removed boolean,
               reverted_by text, net boolean, problem text)
LANGUAGE sql STABLE STRICT SECURITY DEFINER
SET search_path = pg_catalog, pg_temp :keep_to_indexes AS $$
    SELECT (SELECT url FROM ingest.repositories WHERE id = here), l.sha, NULL, NULL, l.removed,
           l.reverted_by, l.net, NULL
    FROM ingest.repository_id($1) here, ingest.range_ends(here, $2, $3) ends,
        ingest.range_log(here, ends.old, ends.new) WITH ORDINALITY l
    WHERE NOT l.removed
    ORDER BY l.ordinality
$$;

COMMENT ON FUNCTION git.log IS
    'The commits of old..new, newest first, with what is reverted and what is the net change.';
