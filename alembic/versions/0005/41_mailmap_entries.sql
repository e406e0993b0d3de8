-- One entry for each old address and name, in place of one for each line.
WITH line AS (DELETE FROM ingest.mailmap_entries RETURNING *)
INSERT INTO ingest.mailmap_entries (repository_id, old_email, old_name, name, email)
SELECT repository_id, old_email, old_name,
       (array_agg(name ORDER BY id DESC) FILTER (WHERE coalesce(old_name, name) IS NOT NULL))[1],
       (array_agg(email ORDER BY id DESC) FILTER (WHERE coalesce(old_name, email) IS NOT NULL))[1]
FROM line GROUP BY repository_id, old_email, old_name;

DROP INDEX ingest.mailmap_entries_old_email;
CREATE INDEX mailmap_entries_person ON ingest.mailmap_entries (
    old_email, coalesce(md5(old_name), ''), coalesce(repository_id, 0));
