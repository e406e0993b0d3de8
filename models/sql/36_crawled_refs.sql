-- A crawl's refs, for worker/jobs/crawl/refs.py.

-- Remembers what a tag's listed ID leads to: a commit, or with NULL something else.
CREATE OR REPLACE FUNCTION ingest.peel(repository int, listed text, peeled text, sure boolean)
RETURNS void LANGUAGE sql AS $$
    INSERT INTO ingest.peeled (repository_id, object, sha, expires_at)
    VALUES (repository, listed, peeled, CASE WHEN NOT sure THEN now() + interval '1 day' END)
    ON CONFLICT (repository_id, object)
    DO UPDATE SET sha = excluded.sha, expires_at = excluded.expires_at;

    UPDATE ingest.pending_refs SET sha = peeled WHERE repository_id = repository AND sha = listed;

    INSERT INTO ingest.pending_refs
    SELECT repository, name, peeled FROM ingest.refs
    WHERE repository_id = repository AND sha = listed COLLATE "C"
    ON CONFLICT DO NOTHING
$$;

CREATE OR REPLACE FUNCTION ingest.record_ref_updates(repository int, moves json) RETURNS void
LANGUAGE sql AS $$
    INSERT INTO ingest.ref_updates (repository_id, name, old_sha, new_sha, kind)
    SELECT repository, name, old, new, CASE
        WHEN old IS NULL THEN 'create'
        WHEN new IS NULL THEN 'delete'
        ELSE (SELECT CASE verdict WHEN true THEN 'fast-forward' WHEN false THEN 'force' END
              FROM ingest.ancestry(old, new)) END
    FROM json_to_recordset(moves) AS moves (name text, old text, new text);

    -- What was said of these refs before, or of steps back from them, no longer holds.
    UPDATE ingest.names n SET sha = CASE WHEN n.name !~ '[~^]' THEN moves.new END,
        confirmed_at = coalesce((SELECT began_at FROM ingest.crawl_state(repository)), now())
    FROM json_to_recordset(moves) AS moves (name text, new text)
    WHERE n.repository_id = repository
      AND moves.name = ANY (ingest.spellings(substring(n.name, '^[^~^]*')))
$$;
