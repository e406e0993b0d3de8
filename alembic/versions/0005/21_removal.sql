CREATE SEQUENCE ingest.path_deletions;

-- What the removal of a repository used to leave.
DELETE FROM ingest.paths p WHERE NOT EXISTS (SELECT FROM ingest.file_changes WHERE path_id = p.id);
