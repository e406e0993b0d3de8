-- Gerrit keeps each review's comments and votes as commits, under refs/changes/*/meta. They are
-- known by what they hold, so that it makes no difference how they came to be stored: Gerrit's
-- footer, and no file but notes, which are named by a commit's ID.
CREATE OR REPLACE VIEW ingest.review_notes AS
SELECT t.commit_id FROM ingest.trailers t
WHERE t.key || '' = 'patch-set' AND NOT EXISTS (  -- || '' keeps to the one commit's trailers
    SELECT FROM ingest.file_changes f
    WHERE f.commit_id = t.commit_id
      AND (SELECT p.path FROM ingest.paths p WHERE p.id = f.path_id) !~ '^[0-9a-f/]{40,}$' OFFSET 0);

CREATE OR REPLACE FUNCTION ingest.is_review_note(id bigint) RETURNS boolean LANGUAGE sql STABLE AS $$
    SELECT EXISTS (SELECT FROM ingest.review_notes n WHERE n.commit_id = id)
$$;
