-- From a revision to a commit's ID. A NULL repository stands for all that is stored.

-- The full names that a ref's name may stand for.
CREATE OR REPLACE FUNCTION ingest.spellings(name text) RETURNS text[] LANGUAGE sql IMMUTABLE
RETURN CASE WHEN name ^@ 'refs/' THEN ARRAY[name]
            ELSE ARRAY['refs/' || name, 'refs/tags/' || name, 'refs/heads/' || name] END;

-- + 0 keeps the planner off the index by repository, along which it might read all of that one.
CREATE OR REPLACE FUNCTION ingest.holds(repository_id int, commit_id bigint) RETURNS boolean
LANGUAGE sql STABLE AS $$
    SELECT holds.repository_id IS NULL OR EXISTS (
        SELECT FROM ingest.repository_commits m
        WHERE m.commit_id = holds.commit_id AND m.repository_id + 0 = holds.repository_id)
$$;

-- The first few things that a name may mean, each with a revision that means it alone.
CREATE OR REPLACE FUNCTION ingest.readings(repository int, given text)
RETURNS TABLE (sha text, spelled text) LANGUAGE plpgsql STABLE
SET search_path = pg_catalog, pg_temp :keep_to_indexes AS $$
DECLARE
    word text COLLATE "C" := given;
    -- refs/heads/main@{#123}, #123, r123 or 123
    mark CONSTANT text[] COLLATE "C" :=
        regexp_match(word, '^(?:(.+)@\{#([0-9]{1,19})\}|[#r]?([0-9]{1,19}))$');
    count CONSTANT numeric := coalesce(mark[2], mark[3]);
BEGIN
    IF word ~ '^[0-9A-Fa-f]{4,40}$' THEN
        RETURN QUERY
        SELECT c.sha, c.sha FROM ingest.commits c
        WHERE c.sha BETWEEN lower(word) AND lower(word) || 'g' AND ingest.holds(repository, c.id)
        LIMIT 5;
        IF length(word) = 40 THEN
            RETURN;
        END IF;
    ELSIF word = 'HEAD' THEN
        word := (SELECT r.default_branch FROM ingest.repositories r WHERE r.id = repository);
    END IF;
    RETURN QUERY  -- OFFSET 0: a probe for each spelling, not a read of all the repository's refs
    SELECT f.sha, f.name FROM unnest(ingest.spellings(word)) spelling, LATERAL (
        SELECT * FROM ingest.refs WHERE repository_id = repository AND name = spelling OFFSET 0) f;
    IF count <= 9223372036854775807 THEN
        RETURN QUERY
        SELECT (SELECT c.sha FROM ingest.commits c WHERE c.id = p.commit_id),
               format('%s@{#%s}', p.ref, p.number)
        FROM ingest.commit_positions p
        WHERE p.number = count::bigint AND ingest.holds(repository, p.commit_id)
          AND (mark[1] IS NULL OR p.ref = ANY (mark[1] || ingest.spellings(mark[1])))
        LIMIT 5;
    END IF;
END $$;

-- What the host last said of a name outside a crawl, under any of its spellings.
CREATE OR REPLACE FUNCTION ingest.asked_name(repository int, given text) RETURNS SETOF ingest.names
LANGUAGE sql STABLE AS $$
    SELECT * FROM ingest.names WHERE repository_id = repository AND name = ANY ((
        ingest.spellings(given) || ARRAY[given, regexp_replace(given, '^refs/(heads/|tags/)?', '')]
    ) COLLATE "C")
    ORDER BY confirmed_at DESC, name DESC LIMIT 1
$$;

-- Follows steps such as ~3 and ^2. NULL if they lead to a parent that does not exist.
CREATE OR REPLACE FUNCTION ingest.step_back(start text, steps text) RETURNS text
LANGUAGE plpgsql STABLE STRICT
SET search_path = pg_catalog, pg_temp :keep_to_indexes AS $$
DECLARE
    here text COLLATE "C" := start;
    step text[];
    number int;
    parents text[];
BEGIN
    FOR step IN SELECT regexp_matches(steps, '([~^])([0-9]*)', 'g') LOOP
        number := coalesce(nullif(step[2], ''), '1');
        FOR unused IN 1 .. CASE step[1] WHEN '~' THEN number ELSE least(number, 1) END LOOP
            SELECT c.parents INTO parents FROM ingest.commits c WHERE c.sha = here;
            IF NOT FOUND THEN
                PERFORM ingest.refuse_missing(here);
            END IF;
            here := parents[CASE step[1] WHEN '~' THEN 1 ELSE number END];
            IF here IS NULL THEN
                RETURN NULL;
            END IF;
        END LOOP;
    END LOOP;
    RETURN here;
END $$;

CREATE OR REPLACE FUNCTION ingest.resolve(repository int, revision text) RETURNS text
LANGUAGE plpgsql STABLE
SET search_path = pg_catalog, pg_temp :keep_to_indexes AS $$
DECLARE
    given CONSTANT text COLLATE "C" :=
        regexp_replace(btrim(revision, E' \t\r\n'), '\^(!|\{\}|\{commit\})$', '');
    parts CONSTANT text[] COLLATE "C" := regexp_match(given, '^([^~^]+)((?:[~^][0-9]{0,9})*)$');
    shas text[];
    choices text;
    answer text;
BEGIN
    SELECT array_agg(DISTINCT r.sha),
           string_agg(r.spelled || coalesce(' (' || nullif(r.sha, r.spelled) || ')', ''), ', ')
    INTO shas, choices FROM ingest.readings(repository, parts[1]) r;
    IF cardinality(shas) > 1 THEN
        RAISE too_many_rows USING
            MESSAGE = format('revision %L is ambiguous: it may be %s', parts[1], choices),
            HINT = 'Give one of those, in full.';
    END IF;
    IF shas IS NULL THEN
        answer := (SELECT n.sha FROM ingest.asked_name(repository, given) n);
        shas := ARRAY(SELECT n.sha FROM ingest.asked_name(repository, parts[1]) n);
    END IF;
    BEGIN
        answer := coalesce(answer, ingest.step_back(shas[1], parts[2]));
    EXCEPTION WHEN no_data_found THEN  -- the host may have taken the steps
        answer := (SELECT n.sha FROM ingest.asked_name(repository, given) n);
        IF answer IS NULL THEN
            RAISE;
        END IF;
    END;
    IF answer IS NULL THEN
        RAISE no_data_found USING
            MESSAGE = format('revision %L is not stored', left(given, 512)) || coalesce(
                ' in ' || (SELECT url FROM ingest.repositories WHERE id = repository), ''),
            HINT = 'Check it, or ingest it first. A ref is known once it is crawled or asked about.';
    END IF;
    RETURN answer;
END $$;

-- The older end of a question, which may also be a parent that is named but not stored.
CREATE OR REPLACE FUNCTION ingest.resolve_bound(repository int, revision text) RETURNS text
LANGUAGE plpgsql STABLE
SET search_path = pg_catalog, pg_temp :keep_to_indexes AS $$
BEGIN
    RETURN coalesce(
        (SELECT p.parent FROM ingest.commit_parents p
         WHERE p.parent = lower(revision COLLATE "C") AND ingest.holds(repository, p.commit_id)
         LIMIT 1),
        ingest.resolve(repository, revision));
END $$;

CREATE OR REPLACE FUNCTION git.resolve(repository text, revision text) RETURNS text
LANGUAGE plpgsql STABLE STRICT SECURITY DEFINER
SET search_path = pg_catalog, pg_temp :keep_to_indexes AS $$
BEGIN
    RETURN ingest.resolve(ingest.repository_id(repository), revision);
END $$;

COMMENT ON FUNCTION git.resolve IS
    'The ID of the commit that an ID, short ID, ref name or commit position names.';
