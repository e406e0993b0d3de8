CREATE TABLE ingest.mailmaps (
    repository_id int PRIMARY KEY REFERENCES ingest.repositories ON DELETE CASCADE,
    tip text COLLATE "C",
    blob_id text COLLATE "C",
    problem text
);
