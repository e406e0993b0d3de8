CREATE TABLE ingest.contents (
    key text COLLATE "C" NOT NULL,
    repository_id int NOT NULL,
    blob text COLLATE "C",
    body bytea,
    problem text,
    fetched_at timestamptz NOT NULL DEFAULT now(),
    CONSTRAINT contents_pkey PRIMARY KEY (key, repository_id),
    CONSTRAINT contents_problem CHECK (problem IN ('absent', 'binary', 'too large', 'refused')),
    CONSTRAINT contents_repository_id_fkey FOREIGN KEY (repository_id) REFERENCES ingest.repositories
);
CREATE INDEX contents_repository_id ON ingest.contents (repository_id);
