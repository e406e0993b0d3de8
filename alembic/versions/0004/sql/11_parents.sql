-- Inside a branch, a WHERE or a join would keep joins with this view from using the indexes.
CREATE OR REPLACE VIEW ingest.commit_parents AS
SELECT * FROM (
    SELECT id AS commit_id, 0 AS position, parents[1] AS parent FROM ingest.commits
    UNION ALL
    SELECT commit_id, position, parent FROM ingest.merge_parents) p
WHERE parent IS NOT NULL;

CREATE OR REPLACE VIEW git.commit_parents AS
SELECT c.sha, p.position, p.parent
FROM ingest.commit_parents p JOIN ingest.commits c ON c.id = p.commit_id;

COMMENT ON VIEW git.commit_parents IS 'The parents of each commit, a row each.';
COMMENT ON COLUMN git.commit_parents.sha IS 'The child''s ID.';
COMMENT ON COLUMN git.commit_parents.position IS '0 for the first parent.';
COMMENT ON COLUMN git.commit_parents.parent IS 'The parent''s ID. It need not be stored.';

REVOKE ALL ON ALL FUNCTIONS IN SCHEMA ingest FROM PUBLIC;
