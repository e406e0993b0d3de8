-- Whether `descendant` reaches `ancestor`. NULL, with a commit that is not stored, if that
-- commit decides it.
CREATE OR REPLACE FUNCTION ingest.ancestry(
    ancestor text, descendant text, OUT verdict boolean, OUT missing text
) LANGUAGE plpgsql STABLE
SET search_path = pg_catalog, pg_temp :keep_to_indexes AS $$
DECLARE
    sought CONSTANT text COLLATE "C" := ancestor;
    start CONSTANT text COLLATE "C" := descendant;
    repository int;
    floor bigint;
    budget bigint := 128;
    walked bigint;
    below text[] := '{}';  -- proper ancestors of `ancestor`, which cannot lead to it
    all_below boolean;
BEGIN
    SELECT held.repository_id INTO repository
    FROM ingest.repository_commits held
    WHERE held.commit_id = (SELECT c.id FROM ingest.commits c WHERE c.sha = start)
      AND (SELECT max(m.place) FROM ingest.mainline m
           WHERE m.repository_id = held.repository_id) IS NOT NULL
    LIMIT 1;
    -- Nothing lower on the mainline leads to it; and if it is not there, nothing there does.
    floor := coalesce((SELECT m.place - 1 FROM ingest.commits c, ingest.landing(repository, c.id) m
                       WHERE c.sha = sought), ingest.highest_place());
    all_below := floor < ingest.highest_place();  -- the floor keeps the walk out of those
    LOOP
        SELECT count(*), bool_or(w.sha = sought OR w.edge AND w.place > floor),
               min(w.sha) FILTER (WHERE w.id IS NULL)
        INTO walked, verdict, missing
        FROM ingest.walk(ARRAY[start], below, budget, repository, floor, to_line => true) w;
        IF verdict OR walked < budget AND missing IS NULL THEN
            verdict := verdict IS TRUE;
            missing := NULL;
            RETURN;
        ELSIF walked < budget AND all_below THEN
            verdict := NULL;
            RETURN;
        END IF;
        budget := budget * 4;
        IF NOT all_below THEN
            below := ARRAY(SELECT w.sha FROM ingest.walk(ARRAY[sought], '{}', budget) w OFFSET 1);
            all_below := cardinality(below) + 1 < budget;
        END IF;
    END LOOP;
END $$;

CREATE OR REPLACE FUNCTION git.is_ancestor(ancestor text, descendant text) RETURNS boolean
LANGUAGE plpgsql STABLE STRICT SECURITY DEFINER
SET search_path = pg_catalog, pg_temp :keep_to_indexes AS $$
DECLARE
    answer record;
BEGIN
    answer := ingest.ancestry(ingest.resolve_bound(NULL, ancestor),
                              ingest.resolve(NULL, descendant));
    PERFORM ingest.refuse_missing(answer.missing);
    RETURN answer.verdict;
END $$;

COMMENT ON FUNCTION git.is_ancestor IS
    'As git merge-base --is-ancestor, for two IDs. A commit is its own ancestor.';
