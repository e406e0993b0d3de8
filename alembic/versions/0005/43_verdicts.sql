CREATE TABLE ingest.verdicts (
    repository_id int NOT NULL,
    change text COLLATE "C" NOT NULL,
    tip text COLLATE "C" NOT NULL,
    basis text COLLATE "C",
    confirmed boolean,
    status text,
    sha text COLLATE "C",
    paths text[] COLLATE "C" NOT NULL,
    CONSTRAINT verdicts_pkey PRIMARY KEY (repository_id, change, tip),
    CONSTRAINT verdicts_status CHECK (status IN ('has', 'partial', 'reverted', 'lacks')),
    CONSTRAINT verdicts_repository_id_fkey FOREIGN KEY (repository_id) REFERENCES ingest.repositories
);
CREATE INDEX verdicts_ports ON ingest.verdicts (repository_id, tip) WHERE status = 'has';
