CREATE INDEX commits_first_parent ON ingest.commits ((parents[1]));

ALTER TABLE ingest.commit_parents RENAME TO merge_parents;
ALTER INDEX ingest.commit_parents_pkey RENAME TO merge_parents_pkey;
ALTER INDEX ingest.commit_parents_parent RENAME TO merge_parents_parent;

-- Filled anew, since a DELETE would not give the space back.
TRUNCATE ingest.merge_parents;
INSERT INTO ingest.merge_parents (commit_id, position, parent)
SELECT id, position, parent FROM ingest.commits, unnest(parents[2:]) WITH ORDINALITY p (parent, position)
WHERE cardinality(parents) > 1;

-- The new index has no statistics yet. Those of an empty table would mislead a first crawl.
DO $$ BEGIN
    IF EXISTS (SELECT FROM ingest.commits) THEN
        ANALYZE ingest.commits, ingest.merge_parents;
    END IF;
END $$;
