CREATE TABLE ingest.names (
    repository_id int NOT NULL,
    name text COLLATE "C" NOT NULL,
    sha text COLLATE "C",
    confirmed_at timestamptz NOT NULL DEFAULT now(),
    CONSTRAINT names_pkey PRIMARY KEY (repository_id, name),
    CONSTRAINT names_repository_id_fkey FOREIGN KEY (repository_id) REFERENCES ingest.repositories
);

INSERT INTO ingest.names
SELECT DISTINCT ON (r.repository_id, side.name) r.repository_id, side.name, side.sha, r.resolved_at
FROM ingest.ranges r,
    LATERAL (VALUES (r.old_name, r.old_sha), (r.new_name, r.new_sha)) side (name, sha)
WHERE NOT starts_with(side.sha, lower(side.name) COLLATE "C")
ORDER BY r.repository_id, side.name, r.resolved_at DESC;

ALTER TABLE ingest.crawl_states
    ADD COLUMN asked_with jsonb,
    ADD COLUMN began_at timestamptz,
    ADD COLUMN listed jsonb NOT NULL DEFAULT '{}';

UPDATE ingest.crawl_states s SET
    asked_with = coalesce(crawled_with, (
        SELECT w.options FROM ingest.watches w JOIN ingest.repositories r USING (url)
        WHERE r.id = s.repository_id AND NOT w.all_repos)),
    listed = CASE WHEN crawled_with IS NULL OR last_crawled_at IS NULL THEN '{}' ELSE (
        SELECT jsonb_object_agg(glob, last_crawled_at)
        FROM jsonb_array_elements_text(coalesce(crawled_with -> 'refs', '["*"]')) glob) END;
