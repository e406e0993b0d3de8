-- NULL counts as 0, since that is what max(cursor) gives a consumer that has read nothing yet.
CREATE OR REPLACE FUNCTION git.feed(after bigint, max_rows int)
RETURNS TABLE (cursor bigint, repository text, sha text)
LANGUAGE plpgsql STABLE SECURITY DEFINER
SET search_path = pg_catalog, pg_temp :keep_to_indexes AS $$
BEGIN
    RETURN QUERY
    SELECT f.cursor,
           (SELECT r.url FROM ingest.repositories r WHERE r.id = f.repository_id),
           (SELECT c.sha FROM ingest.commits c WHERE c.id = f.commit_id)
    FROM ingest.feed f WHERE f.cursor > coalesce(after, 0) ORDER BY f.cursor LIMIT max_rows;
END $$;

COMMENT ON FUNCTION git.feed IS 'Up to max_rows entries after a cursor, in order. Start from 0.';
