-- Commits that reach `sha`, among them every tip of the repository's refs that is known to.
-- A recent commit has few descendants to climb. For an old one it is cheaper to walk from each ref
-- down to the first-parent line, and climb back from where that is at or above the commit.
CREATE OR REPLACE FUNCTION ingest.reaching(repository int, sha text) RETURNS text[]
LANGUAGE plpgsql STABLE
SET search_path = pg_catalog, pg_temp :keep_to_indexes AS $$
DECLARE
    sought CONSTANT text COLLATE "C" := sha;
    floor CONSTANT bigint := coalesce(
        (SELECT m.place - 1 FROM ingest.commits c, ingest.landing(repository, c.id) m
         WHERE c.sha = sought), ingest.highest_place());
    tips CONSTANT text[] :=
        ARRAY(SELECT f.sha FROM ingest.refs f WHERE f.repository_id = repository);
    -- The climb is at least as long as the first-parent line above the commit.
    budget bigint := greatest(512, (
        SELECT (max(m.place) - floor) >> 32 FROM ingest.mainline m
        WHERE m.repository_id = repository));
    walked text[];
    above text[];
BEGIN
    LOOP
        SELECT array_agg(w.sha), array_agg(w.sha) FILTER (WHERE w.edge AND w.place > floor)
        INTO walked, above FROM ingest.walk(tips, '{}', budget, repository, floor, true) w;
        IF coalesce(cardinality(walked), 0) < budget THEN
            RETURN ARRAY(SELECT ingest.climb(above || sought, coalesce(walked, '{}'), NULL));
        END IF;
        budget := budget * 4;
        walked := ARRAY(SELECT ingest.climb(ARRAY[sought], NULL, budget));
        IF cardinality(walked) < budget THEN
            RETURN walked;
        END IF;
    END LOOP;
END $$;

-- The refs that are known to contain `sha`, and a commit that is `missing` to tell of the others.
CREATE OR REPLACE FUNCTION ingest.containing(repository int, sha text, OUT names text[], OUT missing text)
LANGUAGE plpgsql STABLE
SET search_path = pg_catalog, pg_temp :keep_to_indexes AS $$
DECLARE
    reaching CONSTANT text[] := ingest.reaching(repository, sha);
    unsettled text[];
    below text[];  -- ancestors of the commit, which cannot lead to it
BEGIN
    -- OFFSET 0 has `contains` worked out once, and not for each of its two uses.
    SELECT coalesce(array_agg(f.name ORDER BY f.name) FILTER (WHERE f.contains), '{}'),
           array_agg(f.sha) FILTER (WHERE NOT f.contains AND NOT f.history_complete)
    INTO names, unsettled
    FROM (SELECT *, r.sha IN (SELECT unnest(reaching) COLLATE "C") AS contains
          FROM ingest.refs r WHERE r.repository_id = repository OFFSET 0) f;
    IF unsettled IS NOT NULL THEN
        -- Nothing is missing below the mainline, so both walks end there.
        below := ARRAY(
            SELECT w.sha FROM ingest.walk(ARRAY[sha], '{}', NULL, repository, ingest.highest_place()) w);
        SELECT min(w.sha) INTO missing
        FROM ingest.walk(unsettled, below, NULL, repository, ingest.highest_place()) w WHERE w.id IS NULL;
    END IF;
END $$;

CREATE OR REPLACE FUNCTION git.refs_containing(repository text, revision text) RETURNS SETOF git.refs
LANGUAGE plpgsql STABLE STRICT SECURITY DEFINER
SET search_path = pg_catalog, pg_temp :keep_to_indexes AS $$
DECLARE
    here CONSTANT int := ingest.repository_id(repository);
    answer CONSTANT record := ingest.containing(here, ingest.resolve(here, revision));
BEGIN
    PERFORM ingest.refuse_missing(answer.missing);
    -- IS TRUE has the names hashed, where a join would loop over them for each ref.
    RETURN QUERY
    SELECT (SELECT url FROM ingest.repositories WHERE id = here), f.name, f.sha, f.history_complete
    FROM ingest.refs f
    WHERE f.repository_id = here AND f.name IN (SELECT unnest(answer.names) COLLATE "C") IS TRUE
    ORDER BY f.name;
END $$;

COMMENT ON FUNCTION git.refs_containing IS
    'As git for-each-ref --contains, among the refs that have been crawled.';
