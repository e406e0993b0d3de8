-- What is stored was read by a reader with no name. It answers until it is read again.
CREATE TABLE ingest.pin_readers (
    repository_id integer NOT NULL,
    name text NOT NULL,
    watched text NOT NULL,
    learnt jsonb NOT NULL,
    CONSTRAINT pin_readers_pkey PRIMARY KEY (repository_id),
    CONSTRAINT pin_readers_repository_id_fkey
        FOREIGN KEY (repository_id) REFERENCES ingest.repositories ON DELETE CASCADE
);
INSERT INTO ingest.pin_readers
SELECT repository_id, '', '\.gitmodules|DEPS|' || CASE
    WHEN bool_or(layout -> 'entries' ? 'default.xml') THEN '.*\.xml' ELSE 'default\.xml' END, '{}'
FROM ingest.pin_sets GROUP BY repository_id;

ALTER TABLE ingest.commit_pins ADD reader text NOT NULL DEFAULT '', ADD compared_by text;
UPDATE ingest.commit_pins SET compared_by = '' WHERE compared;
ALTER TABLE ingest.commit_pins ALTER reader DROP DEFAULT, DROP compared;

ALTER TABLE ingest.pin_moves ADD file text;
ALTER TABLE ingest.pinned_revisions ALTER sha DROP NOT NULL;

-- The listings only spare requests, and kept too little.
TRUNCATE ingest.pin_trees;
ALTER TABLE ingest.pin_trees DROP recursive;
