-- Which rolls brought a dependency's commit in, or took it out.
-- What the search lacks, it returns as `needs`: worker/jobs/dependencies/carried.py fetches those.

-- The search. It judges the newest version, and then every one from the last that is older than
-- the commit. If the dates prove wrong, it starts from the first of all.
--
-- A `quick` one judges those that follow the commit's date, the one halfway between two that
-- disagree, and around each change every version nearby and the reverts of that roll. It counts
-- the others as `unread`.
--
-- `rolls` are the changes, oldest first. Some version has `seen` the commit's repository among its
-- dependencies. `gaps` are the versions that may have the commit and could not be judged. With any,
-- or with any other doubt of the rolls, there is an `obstacle`.
CREATE OR REPLACE FUNCTION ingest.search_rolls(
    repository int, fix text, since timestamptz, quick boolean, whole_line boolean DEFAULT false,
    OUT rolls jsonb, OUT seen boolean, OUT obstacle text, OUT gaps jsonb, OUT versions int,
    OUT unread int, OUT needs jsonb
) LANGUAGE plpgsql STABLE
SET search_path = pg_catalog, pg_temp :keep_to_indexes AS $$
DECLARE
    nearby CONSTANT int := 24;
    slack CONSTANT int := 86400;  -- for clocks that are a little off, or in the wrong zone
    tip CONSTANT text := ingest.resolve(repository, 'HEAD');
    descendants CONSTANT text[] := ARRAY(SELECT ingest.climb(ARRAY[fix], NULL, NULL));
    known jsonb := (SELECT jsonb_object_agg(sha, true) FROM unnest(descendants) sha);
    parent CONSTANT text := (SELECT c.parents[1] FROM ingest.commits c WHERE c.sha = fix COLLATE "C");
    -- One wrong clock must hide nothing, so the dates of its descendants and its parent count too.
    written bigint := (
        SELECT min(coalesce(date_part('epoch', c.committed_at), 0)) - slack * (NOT quick)::int
        FROM ingest.commits c
        WHERE c.sha = ANY ((descendants[:100] || CASE WHEN NOT quick THEN parent END) COLLATE "C"));
    is_cut boolean;
    missing text;
    shas text[];
    clocks bigint[];
    digests bytea[];
    last int;
    start int;
    wanted int[];
    looked boolean[];
    verdicts boolean[];
    paths text[];
    obstacles text[];
    hidden text[];
    closed text;
    found_needs jsonb[] := '{}';
    deciding jsonb[];
    here int;
    before int;
    answer record;
    ahead boolean;
    dates_hold boolean := true;
    places text[];
    other text;
BEGIN
    IF whole_line OR written > date_part('epoch', now()) THEN
        written := 0;
    END IF;
    SELECT * INTO shas, clocks, digests, is_cut, missing
    FROM ingest.pin_versions(repository, tip, written, 2 * nearby);
    IF missing IS NOT NULL THEN
        needs := jsonb_build_array(jsonb_build_object(
            'what', 'history', 'revision', missing, 'before', least(written, clocks[1])));
        RETURN;
    END IF;
    last := cardinality(shas);
    start := CASE WHEN last <= 2 * nearby THEN 1
                  ELSE greatest(1, (SELECT count(*) FROM unnest(clocks) clock WHERE clock < written)) END;
    start := coalesce(
        (SELECT max(n) FROM generate_series(1, start) n WHERE digests[n] IS NOT NULL AND NOT quick), start);
    looked := array_fill(false, ARRAY[last]);
    verdicts := array_fill(NULL::boolean, ARRAY[last]);
    obstacles := array_fill(NULL::text, ARRAY[last]);
    SELECT obstacles, obstacles INTO paths, hidden;
    wanted := ARRAY[last];
    LOOP
        wanted := ARRAY(SELECT DISTINCT n FROM unnest(wanted) n WHERE NOT looked[n] ORDER BY n);
        EXIT WHEN wanted = '{}';
        IF NOT quick AND looked[last] THEN  -- with the next one, so that they end in one that is read
            wanted := wanted || wanted[cardinality(wanted)] + 1;
        END IF;
        SELECT d.sets, d.needs INTO deciding, needs FROM ingest.deciding_pins(
            repository, ARRAY(SELECT shas[n] FROM unnest(wanted) n),
            ARRAY(SELECT digests[n] FROM unnest(wanted) n), NOT quick, fix, since) d;
        IF needs IS NOT NULL THEN
            RETURN;
        END IF;
        FOR n IN REVERSE cardinality(wanted) .. 1 LOOP
            IF deciding[n] IS DISTINCT FROM deciding[n + 1] THEN
                answer := ingest.carrying(repository, deciding[n], fix, known, since);
                found_needs := found_needs || ARRAY(SELECT jsonb_array_elements(answer.needs));
                IF answer.lacking IS NOT NULL AND n > 1 THEN  -- older pins tend to be its ancestors
                    known := known || (SELECT jsonb_object_agg(w.sha, false)
                                       FROM ingest.walk(ARRAY[answer.lacking], '{}', 1000) w);
                END IF;
            END IF;
            here := wanted[n];
            looked[here] := true;
            verdicts[here] := answer.verdict;
            paths[here] := answer.dependency;
            obstacles[here] := answer.obstacle;
            hidden[here] := answer.hidden;
            closed := coalesce(closed, answer.hidden, answer.closed);
            -- Each undecided pin may cost a long walk, and one range may decide them all.
            IF cardinality(found_needs) >= 2000 OR found_needs[50] ->> 'what' = 'range' AND n > 2 THEN
                answer := ingest.carrying(repository, deciding[1], fix, known, since);
                found_needs := found_needs || ARRAY(SELECT jsonb_array_elements(answer.needs));
                EXIT;
            END IF;
        END LOOP;
        needs := to_jsonb(found_needs || ARRAY(
            SELECT jsonb_build_object('what', 'commit', 'parent', repository, 'url', r.url,
                                      'followed', r.url, 'revision', parent)
            FROM ingest.repositories r
            WHERE r.id = ANY (ingest.holders(fix)) AND (start > 1 OR is_cut) AND NOT quick
              AND parent IS NOT NULL
              AND NOT EXISTS (SELECT FROM ingest.commits c WHERE c.sha = parent COLLATE "C")
              AND NOT EXISTS (SELECT FROM ingest.dependency_problem(repository, r.url, parent))
              AND EXISTS (SELECT FROM ingest.dependency_urls u
                          WHERE u.repository_id = repository AND u.followed = r.url)
            LIMIT 1));
        IF needs <> '[]' THEN
            RETURN;
        END IF;
        -- A pin that is younger than the version which has it shows that the clocks disagree.
        ahead := wanted[1] = start AND EXISTS (
            SELECT FROM jsonb_each(deciding[1] -> 'pins') p, ingest.commits c
            WHERE c.sha = p.value ->> 'revision' COLLATE "C" AND p.value ? 'is_copy'
              AND date_part('epoch', c.committed_at) > clocks[start] + slack);
        IF written > 0 AND (is_cut AND verdicts[1] IS TRUE OR NOT quick AND looked[start] AND (
            start > 1 AND (verdicts[start] OR ahead)
            OR is_cut AND start = 1 AND (obstacles[1] IS NOT NULL OR ahead))) THEN
            SELECT * INTO rolls, seen, obstacle, gaps, versions, unread, needs
            FROM ingest.search_rolls(repository, fix, since, quick, true);
            RETURN;
        ELSIF NOT quick AND looked[start] AND obstacles[start] IS NOT NULL THEN
            start := greatest(1, start - nearby);
        END IF;
        dates_hold := dates_hold AND NOT ahead;
        -- What stands in a copy's place may be a fork or an archive of the same project.
        places := ARRAY(SELECT DISTINCT path FROM unnest(paths) path WHERE path IS NOT NULL);
        FOR here, other IN
            SELECT n, (SELECT path || ': ' || coalesce(pins -> path ->> 'problem', format(
                           'it is pinned at %s, which is not known to share history with the commit; if it '
                           'does, ingest both repositories', coalesce(pins -> path ->> 'url', 'no known URL')))
                       FROM (SELECT ingest.pins_at(repository, shas[n]) -> 'pins' OFFSET 0) p (pins),
                           unnest(places) path
                       WHERE CASE WHEN pins ? path THEN (ingest.ancestry(
                           fix, coalesce(pins -> path ->> 'revision', ''))).verdict IS NOT FALSE END
                       LIMIT 1)
            FROM generate_series(1, last) n WHERE NOT verdicts[n] AND paths[n] IS NULL AND places <> '{}'
        LOOP
            hidden[here] := other;
            verdicts[here] := CASE WHEN other IS NULL THEN false END;
        END LOOP;

        wanted := ARRAY(SELECT generate_series(
            start, CASE WHEN quick AND last > 2 * nearby THEN start + 1 + nearby ELSE last END));
        before := 0;
        FOREACH here IN ARRAY array_positions(looked, true) LOOP
            IF quick AND verdicts[here] IS DISTINCT FROM (before > 0 AND verdicts[before]) THEN
                wanted := wanted || coalesce(
                    (SELECT ARRAY[n] FROM generate_series(before + 1, here - 1) n
                     ORDER BY abs(before + here - 2 * n), n LIMIT 1),
                    ARRAY(SELECT generate_series(here - nearby, here + nearby)
                          UNION ALL
                          SELECT array_position(shas, l.sha) - step
                          FROM git.commit_links l, generate_series(0, 1) step
                          WHERE l.target_sha = shas[here] COLLATE "C"));
            END IF;
            before := here;
        END LOOP;
    END LOOP;
    rolls := (
        SELECT coalesce(jsonb_agg(jsonb_build_object(
                   'sha', sha, 'added', has, 'dependency', CASE WHEN has THEN path ELSE old_path END)
                   ORDER BY n), '[]')
        FROM (SELECT *, lag(has, 1, false) OVER line AS had, lag(path) OVER line AS old_path
              FROM unnest(shas, verdicts, paths) WITH ORDINALITY v (sha, has, path, n)
              WHERE has IS NOT NULL WINDOW line AS (ORDER BY n)) v
        WHERE has <> had);
    seen := places <> '{}';
    SELECT count(*), count(*) FILTER (WHERE NOT looked[n]) INTO versions, unread
    FROM generate_series(least(start, array_position(looked, true)), last) n;
    -- A gap that ended before the commit was made cannot have it, unless something speaks against the dates.
    dates_hold := dates_hold AND (clocks[array_position(verdicts, true)] < written) IS NOT TRUE;
    gaps := (
        SELECT coalesce(jsonb_agg(g ORDER BY n), '[]') FROM (
            SELECT min(n) AS n, max(n) - min(n) + 1 AS versions, shas[min(n)] AS first, shas[max(n)] AS last,
                   (array_agg(cause ORDER BY n DESC))[1] AS cause
            FROM (SELECT v.n::int, coalesce(v.obstacle, v.hidden) AS cause,
                         count(v.has) OVER (ORDER BY v.n) AS run
                  FROM unnest(verdicts, obstacles, hidden) WITH ORDINALITY v (has, obstacle, hidden, n)) v
            WHERE cause IS NOT NULL
            GROUP BY run
            HAVING (dates_hold AND clocks[max(n) + 1] < written) IS NOT TRUE) g);
    obstacle := coalesce(
        CASE WHEN NOT seen THEN 'no dependency that could be opened holds the commit; ' || closed END,
        gaps -> -1 ->> 'cause');
END $$;

CREATE OR REPLACE FUNCTION ingest.carried(repository int, fix text)
RETURNS TABLE (sha text, dependency text, added boolean) LANGUAGE plpgsql STABLE
SET search_path = pg_catalog, pg_temp :keep_to_indexes AS $$
DECLARE
    search CONSTANT record := ingest.search_rolls(repository, fix, '-infinity', false);
BEGIN
    IF search.needs <> '[]' OR search.obstacle IS NOT NULL THEN
        RAISE no_data_found USING
            MESSAGE = CASE WHEN search.needs = '[]'
                THEN 'the answer is in doubt: ' || search.obstacle
                ELSE format('the answer depends on history, or on a version of the pins, '
                            'that is not stored: %s', search.needs -> 0 ->> 'revision') END,
            HINT = 'Run gitiles-ingest carried, which fetches what it can, and lists the rolls that are known.';
    END IF;
    RETURN QUERY
    SELECT * FROM jsonb_to_recordset(search.rolls) AS r (sha text, dependency text, added boolean);
END $$;

-- In plain SQL, since PL/pgSQL lets no argument and column share the name `sha`.
CREATE OR REPLACE FUNCTION git.carried(repository text, sha text)
RETURNS TABLE (sha text, dependency text, added boolean) LANGUAGE sql STABLE STRICT SECURITY DEFINER
SET search_path = pg_catalog, pg_temp :keep_to_indexes AS $$
    SELECT * FROM ingest.carried(ingest.repository_id($1), ingest.resolve(NULL, $2))
$$;

COMMENT ON FUNCTION git.carried IS
    'The rolls on the default branch that brought a dependency''s commit in or took it out.';
