ALTER TABLE ingest.repositories
    ADD COLUMN via text CONSTRAINT repositories_via CHECK (via IN ('gitiles', 'git')),
    ADD COLUMN via_forced boolean NOT NULL DEFAULT false,
    ADD COLUMN has_gitiles boolean NOT NULL DEFAULT true,
    ADD COLUMN cached_on text;
CREATE INDEX repositories_cached_on ON ingest.repositories (cached_on) WHERE cached_on IS NOT NULL;

ALTER TABLE ingest.processes ADD COLUMN machine text, ADD COLUMN submission uuid;
