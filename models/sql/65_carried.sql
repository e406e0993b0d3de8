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
-- dependencies. An `obstacle` puts the rolls in doubt; `gaps` says what else could not be judged.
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
    lowest bigint := 0;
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
    closed text[];
    found_needs jsonb[] := '{}';
    deciding jsonb[];
    here int;
    before int;
    answer record;
    ahead boolean;
BEGIN
    IF NOT EXISTS (SELECT FROM ingest.commits c, ingest.landing(repository, c.id) WHERE c.sha = tip COLLATE "C") THEN
        RAISE no_data_found USING
            MESSAGE = 'the answer depends on history of the default branch that is not stored',
            HINT = 'Ingest the repository with no --since, or run gitiles-ingest carried.';
    END IF;
    IF whole_line OR written > date_part('epoch', now()) THEN
        written := 0;
    END IF;
    SELECT coalesce(min(m.place) - (2 * nearby::bigint << 32), 0) INTO lowest FROM (
        SELECT place FROM ingest.mainline
        WHERE repository_id = repository AND clock < written AND ingest.on_line(place)
        ORDER BY place DESC LIMIT 1) m;
    -- It starts a little sooner if the pins are read there, which may spare a request.
    lowest := coalesce((
        SELECT m.place FROM ingest.mainline m
        WHERE m.repository_id = repository AND m.place BETWEEN lowest - (200::bigint << 32) AND lowest
          AND ingest.on_line(m.place) AND ingest.reader_at(
              repository, (SELECT c.sha FROM ingest.commits c WHERE c.id = m.commit_id)) IS NOT NULL
        ORDER BY m.place DESC LIMIT 1), lowest);
    SELECT * INTO shas, clocks, digests FROM ingest.pin_versions(repository, lowest);
    last := cardinality(shas);
    start := CASE WHEN last <= 2 * nearby THEN 1
                  ELSE greatest(1, (SELECT count(*) FROM unnest(clocks) clock WHERE clock < written)) END;
    start := coalesce(
        (SELECT max(n) FROM generate_series(1, start) n WHERE digests[n] IS NOT NULL AND NOT quick), start);
    looked := array_fill(false, ARRAY[last]);
    verdicts := array_fill(NULL::boolean, ARRAY[last]);
    obstacles := array_fill(NULL::text, ARRAY[last]);
    closed := obstacles;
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
            closed[here] := CASE WHEN NOT answer.seen THEN answer.closed END;
            seen := seen IS TRUE OR answer.seen;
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
            WHERE r.id = ANY (ingest.holders(fix)) AND (start > 1 OR lowest > 0) AND NOT quick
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
        IF written > 0 AND (lowest > 0 AND verdicts[1] IS TRUE OR NOT quick AND looked[start] AND (
            start > 1 AND (verdicts[start] OR ahead)
            OR lowest > 0 AND start = 1 AND (verdicts[1] IS NULL OR ahead))) THEN
            SELECT * INTO rolls, seen, obstacle, gaps, versions, unread, needs
            FROM ingest.search_rolls(repository, fix, since, quick, true);
            RETURN;
        ELSIF NOT quick AND looked[start] AND verdicts[start] IS NULL THEN
            start := greatest(1, start - nearby);
        END IF;

        wanted := ARRAY(SELECT generate_series(
            start, CASE WHEN quick AND last > 2 * nearby THEN start + 1 + nearby ELSE last END));
        SELECT 0, '[]', obstacles[last] INTO before, rolls, obstacle;
        FOREACH here IN ARRAY ARRAY(SELECT n FROM generate_series(1, last) n WHERE verdicts[n] IS NOT NULL) LOOP
            IF verdicts[here] <> (verdicts[before] IS TRUE) THEN
                wanted := wanted || CASE WHEN quick THEN coalesce(
                    (SELECT ARRAY[n] FROM generate_series(before + 1, here - 1) n WHERE NOT looked[n]
                     ORDER BY abs(before + here - 2 * n), n LIMIT 1),
                    ARRAY(SELECT generate_series(here - nearby, here + nearby)
                          UNION ALL
                          SELECT array_position(shas, l.sha) - step
                          FROM git.commit_links l, generate_series(0, 1) step
                          WHERE l.target_sha = shas[here] COLLATE "C")) END;
                rolls := rolls || jsonb_build_object(
                    'sha', shas[here], 'added', verdicts[here],
                    'dependency', coalesce(paths[here], paths[before]));
                -- A version that could not be judged may itself be the roll.
                obstacle := coalesce(obstacle, CASE WHEN here > before + 1 THEN obstacles[here - 1] END);
            END IF;
            before := here;
        END LOOP;
    END LOOP;
    IF NOT seen THEN
        obstacle := coalesce(obstacle, 'no dependency that could be opened holds the commit; '
                                       || (array_remove(closed, NULL))[1]);
    END IF;
    SELECT count(*), count(*) FILTER (WHERE NOT looked[n]) INTO versions, unread
    FROM generate_series(least(start, array_position(looked, true)), last) n;
    gaps := (
        SELECT coalesce(jsonb_agg(g ORDER BY n), '[]') FROM (
            SELECT min(n) AS n, count(*) AS versions, shas[min(n)] AS first, shas[max(n)] AS last,
                   min(cause) AS cause
            FROM (SELECT v.n::int, cause, v.n - row_number() OVER (ORDER BY v.n) AS run
                  FROM unnest(obstacles, closed) WITH ORDINALITY v (obstacle, closed, n),
                      coalesce(v.obstacle, CASE WHEN seen THEN v.closed END) cause
                  WHERE cause IS NOT NULL) v
            GROUP BY run) g);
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
                ELSE format('the answer depends on a version of the pins, or of a dependency, '
                            'that is not stored: %s', search.needs -> 0 ->> 'revision') END,
            HINT = 'Run gitiles-ingest carried, which fetches what the search needs.';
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
