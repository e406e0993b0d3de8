-- Which rolls brought a dependency's commit in, or took it out.
-- What the search lacks, it returns as `needs`: worker/jobs/dependencies/carried.py fetches those.

-- Whether `pin` has `fix`, by the graph or by a range between them; NULL if neither tells.
CREATE OR REPLACE FUNCTION ingest.pin_has(repository int, pin text, fix text) RETURNS boolean
LANGUAGE plpgsql STABLE STRICT
SET search_path = pg_catalog, pg_temp :keep_to_indexes AS $$
DECLARE
    verdict CONSTANT boolean := pin = fix OR (ingest.ancestry(fix, pin)).verdict;
BEGIN
    RETURN coalesce(verdict, ingest.pin_range(repository, pin, fix) = '{}');
END $$;

CREATE OR REPLACE FUNCTION ingest.holders(fix text) RETURNS int[] LANGUAGE sql STABLE
RETURN ARRAY(SELECT m.repository_id FROM ingest.repository_commits m
             WHERE m.commit_id = (SELECT c.id FROM ingest.commits c WHERE c.sha = fix COLLATE "C"));

-- Whether a pin is of one of these repositories, perhaps at another URL.
CREATE OR REPLACE FUNCTION ingest.is_copy(holders int[], theirs int, pin text) RETURNS boolean
LANGUAGE sql STABLE
RETURN (theirs = ANY (holders)) IS TRUE OR EXISTS (
    SELECT FROM ingest.commits c, unnest(holders) holder
    WHERE c.sha = pin COLLATE "C" AND ingest.holds(holder, c.id));

-- Whether a checkout has `fix`, and in which `dependency`. `top_pins` are from ingest.deciding_pins.
-- The shallowest copies of its repository decide, and are `seen`. `known` says of some commits
-- whether they have it; `lacking` is one more that does not. `obstacle` says why a copy could not
-- be opened. `closed` is a dependency that could not be looked into. What was learnt of URLs and
-- problems before `since` does not count, since settings and hosts change.
CREATE OR REPLACE FUNCTION ingest.carrying(
    top int, top_pins jsonb, fix text, known jsonb, since timestamptz,
    OUT verdict boolean, OUT dependency text, OUT seen boolean, OUT obstacle text, OUT closed text,
    OUT lacking text, OUT needs jsonb
) LANGUAGE plpgsql STABLE
SET search_path = pg_catalog, pg_temp :keep_to_indexes AS $$
DECLARE
    release CONSTANT text := (
        SELECT split_part(r.name, ':', 1) FROM ingest.pin_readers r WHERE r.repository_id = top);
    holders CONSTANT int[] := ingest.holders(fix);
    level jsonb := jsonb_build_array(jsonb_build_object(
        'repository', top, 'pins', top_pins, 'prefix', '', 'above', ARRAY[top]));
    deeper jsonb;
    deeper_needs jsonb;
    visited text[] := '{}';
    node record;
    via jsonb;
    pins jsonb;
    pin record;
    need jsonb;
    has boolean;
BEGIN
    SELECT false, '[]' INTO seen, needs;
    WHILE level <> '[]' LOOP
        SELECT '[]', '[]' INTO deeper, deeper_needs;
        FOR node IN
            SELECT * FROM jsonb_to_recordset(level)
                AS n (repository int, pins jsonb, via jsonb, prefix text, above int[])
        LOOP
            obstacle := coalesce(obstacle, (SELECT min(value) FROM jsonb_each_text(node.pins -> 'problems')));
            FOR pin IN
                SELECT ingest.checkout_path(node.prefix, p.key, p.value) AS path, given.*, u.*,
                       p.value AS whole, sha,
                       p.value ? 'is_copy' OR ingest.is_copy(holders, u.repository_id, sha) AS is_copy,
                       coalesce(given.unpinned, u.problem, (
                           SELECT d.problem FROM ingest.dependency_problem(
                               node.repository, given.url, given.revision) d
                           WHERE d.seen_at >= since)) AS cause
                FROM jsonb_each(node.pins -> 'pins') p
                CROSS JOIN LATERAL (
                    SELECT p.value ->> 'url', p.value ->> 'revision', p.value ->> 'nested',
                           p.value ->> 'problem') given (url, revision, nested, unpinned)
                LEFT JOIN ingest.followed(node.repository, given.url, since) u ON true
                CROSS JOIN ingest.pinned(u.repository_id, given.revision) pinned (sha)
                WHERE (u.repository_id = ANY (node.above)) IS NOT TRUE
                ORDER BY p.key COLLATE "C"
            LOOP
                need := jsonb_build_object('parent', node.repository, 'url', pin.url,
                                           'revision', pin.revision, 'followed', pin.followed);
                IF pin.url IS NOT NULL AND pin.followed IS NULL AND pin.problem IS NULL THEN
                    needs := needs || (need || '{"what": "url"}');
                ELSIF pin.is_copy THEN
                    seen := true;
                    has := known -> pin.sha;
                    IF has IS NULL THEN
                        has := ingest.pin_has(coalesce(pin.repository_id, holders[1]), pin.sha, fix);
                        lacking := CASE WHEN NOT has THEN pin.sha ELSE lacking END;
                    END IF;
                    IF has THEN
                        SELECT true, pin.path, NULL, '[]' INTO verdict, dependency, obstacle, needs;
                        RETURN;
                    ELSIF has IS NULL AND (pin.cause IS NOT NULL OR pin.url IS NULL) THEN
                        obstacle := format('%s: %s', pin.path, coalesce(pin.cause, 'it has no URL'));
                    ELSIF has IS NULL THEN
                        needs := needs || (need || '{"what": "range"}');
                    END IF;
                ELSIF pin.whole ? 'harmless' THEN
                    CONTINUE;
                ELSIF pin.cause IS NOT NULL THEN
                    closed := coalesce(closed, format('%s: %s', pin.path, pin.cause));
                ELSIF pin.nested IS NULL OR pin.url IS NULL
                      OR concat(pin.followed, pin.revision) = ANY (visited)
                      OR ingest.nesting_problem(cardinality(node.above) + 1, 0) IS NOT NULL THEN
                    CONTINUE;
                ELSE
                    via := ingest.handed_down(node.via, node.pins, pin.path, pin.whole);
                    pins := ingest.pins_via(pin.repository_id, pin.sha, pin.nested, pin.path || '/', via);
                    IF pins IS NULL
                       OR split_part(ingest.reader_at(pin.repository_id, pin.sha), ':', 1) <> release THEN
                        deeper_needs := deeper_needs || (need || jsonb_build_object(
                            'what', 'pins', 'scope', pin.nested, 'file', via -> 'file'));
                        CONTINUE;
                    END IF;
                    visited := visited || concat(pin.followed, pin.revision);
                    deeper := deeper || jsonb_build_object(
                        'repository', pin.repository_id, 'pins', pins, 'via', via,
                        'prefix', pin.path || '/', 'above', node.above || pin.repository_id);
                END IF;
            END LOOP;
        END LOOP;
        EXIT WHEN seen OR needs <> '[]';
        needs := deeper_needs;
        EXIT WHEN needs <> '[]';
        level := deeper;
    END LOOP;
    verdict := CASE WHEN needs = '[]' AND obstacle IS NULL THEN false END;
END $$;

-- The versions of the pins: along the mainline's first parents, from a place on, the first commit
-- and those that may move a pin. Each has a digest if today's reader has read it.
-- OFFSET 0 starts from that stretch of the mainline, where a join might judge every stored commit.
CREATE OR REPLACE FUNCTION ingest.pin_versions(
    repository int, lowest bigint, OUT shas text[], OUT clocks bigint[], OUT digests bytea[]
) LANGUAGE plpgsql STABLE
SET search_path = pg_catalog, pg_temp :keep_to_indexes AS $$
DECLARE
    watched CONSTANT text := ingest.pin_paths(repository);
    todays CONSTANT text := (SELECT r.name FROM ingest.pin_readers r WHERE r.repository_id = repository);
BEGIN
    SELECT array_agg(l.sha ORDER BY l.place), array_agg(l.clock ORDER BY l.place),
           array_agg(l.digest ORDER BY l.place)
    INTO shas, clocks, digests
    FROM (
        SELECT m.place, m.clock, m.commit_id, c.sha, c.digest, lag(c.digest) OVER line AS before,
               row_number() OVER line = 1 AS is_first
        FROM ingest.mainline m, LATERAL (
            SELECT c.sha, (SELECT p.digest FROM ingest.commit_pins p
                           WHERE p.repository_id = repository AND p.sha = c.sha AND p.reader = todays)
            FROM ingest.commits c WHERE c.id = m.commit_id OFFSET 0) c
        WHERE m.repository_id = repository AND m.place >= lowest AND ingest.on_line(m.place)
        WINDOW line AS (ORDER BY m.place)) l
    WHERE l.is_first OR coalesce(
        l.digest <> l.before,
        (SELECT ingest.may_roll(c, watched) FROM ingest.commits c WHERE c.id = l.commit_id));
END $$;

-- For a commit that changes one file of pins, moves gitlinks, and adds or drops none: each
-- gitlink's old and new commit, by its path. Otherwise NULL.
CREATE OR REPLACE FUNCTION ingest.plain_roll(roll text, watched text) RETURNS jsonb
LANGUAGE plpgsql STABLE
SET search_path = pg_catalog, pg_temp :keep_to_indexes AS $$
BEGIN
    RETURN (
        SELECT jsonb_object_agg(p.path, ARRAY[encode(f.old_id, 'hex'), encode(f.new_id, 'hex')])
                   FILTER (WHERE f.new_mode = 57344)
        FROM ingest.commits c,
            LATERAL (SELECT * FROM ingest.file_changes WHERE commit_id = c.id OFFSET 0) f,
            LATERAL (SELECT path FROM ingest.paths WHERE id = f.path_id OFFSET 0) p
        WHERE c.sha = roll COLLATE "C" AND c.files_known
          AND (57344 IN (f.old_mode, f.new_mode) OR p.path ~ watched OR f.source_path ~ watched)
        HAVING bool_and(f.change = 'modify') AND count(*) FILTER (WHERE f.new_mode <> 57344) = 1);
END $$;

-- What ingest.deciding_pins takes from every set of this one's shape. The commit's repository is
-- pinned under the URLs `copies`, by the formats `sources`.
CREATE OR REPLACE FUNCTION ingest.deciding_plan(pins jsonb, copies text[], sources text[], holders int[])
RETURNS jsonb LANGUAGE sql STABLE
RETURN (
    SELECT jsonb_build_object(
        'copies', count(*) FILTER (WHERE is_copy) > 0,
        'mark', CASE WHEN bool_or(is_copy) THEN '{"is_copy": true}'::jsonb ELSE '{}' END,
        'paths', coalesce(jsonb_agg(p.key) FILTER (WHERE is_copy),
                          jsonb_agg(p.key) FILTER (WHERE p.value ? 'nested'), '[]'),
        'in_step', (pins ? 'in_step' AND bool_and(p.value ? 'submodule') FILTER (WHERE is_copy)) IS TRUE,
        'problems', (SELECT coalesce(jsonb_object_agg(d.key, d.value), '{}') FROM jsonb_each(pins -> 'problems') d
                     WHERE sources IS NULL OR d.key = ANY (sources)))
    FROM jsonb_each(pins -> 'pins') p, LATERAL (
        SELECT CASE WHEN p.value ? 'url' THEN p.value ->> 'url' = ANY (copies)
                    ELSE ingest.is_copy(holders, NULL, p.value ->> 'revision') END) k (is_copy));

-- For each of these versions, oldest first, the pins that decide whether it has `fix`: the copies
-- of its repository, or with none those that have dependencies of their own. If the versions are
-- `in_a_row`, and declare that their gitlinks keep in step, a plain roll need not be read.
CREATE OR REPLACE FUNCTION ingest.deciding_pins(
    repository int, shas text[], digests bytea[], in_a_row boolean, fix text, since timestamptz,
    OUT sets jsonb[], OUT needs jsonb
) LANGUAGE plpgsql STABLE
SET search_path = pg_catalog, pg_temp :keep_to_indexes AS $$
DECLARE
    holders CONSTANT int[] := ingest.holders(fix);
    watched CONSTANT text := ingest.pin_paths(repository);
    last CONSTANT int := cardinality(shas);
    rolls CONSTANT jsonb[] := ARRAY(
        SELECT CASE WHEN in_a_row AND v.digest IS NULL AND v.n NOT IN (1, last)
                    THEN ingest.plain_roll(v.sha, watched) END
        FROM unnest(shas, digests) WITH ORDINALITY v (sha, digest, n));
    unread text[] := ARRAY(
        SELECT v.sha FROM unnest(shas, digests, rolls) v (sha, digest, roll)
        WHERE v.digest IS NULL AND v.roll IS NULL);
    shapes text[];
    copies text[];
    sources text[];
    plans jsonb := '{}';
    plan jsonb;
    pins jsonb;
    rest jsonb;
    own jsonb;
    in_step boolean;
BEGIN
    IF unread = '{}' THEN
        -- Thousands of versions share a few shapes, and only the ends of each are looked at whole.
        shapes := ARRAY(
            SELECT (SELECT coalesce(s.content ->> 'shape', s.digest::text) FROM ingest.pin_sets s
                    WHERE s.repository_id = repository AND s.digest = v.digest)
            FROM unnest(digests) v (digest));
        WITH ends AS (
            SELECT DISTINCT unnest(ARRAY[min(v.n), max(v.n)]) AS n
            FROM unnest(shapes) WITH ORDINALITY v (shape, n) WHERE v.shape IS NOT NULL GROUP BY v.shape
        ), written AS (
            SELECT p.value ->> 'url' COLLATE "C" AS url, p.value ->> 'source' COLLATE "C" AS source,
                   array_agg(DISTINCT p.value ->> 'revision' COLLATE "C") AS revisions
            FROM ends, ingest.pin_sets s, jsonb_each(s.content -> 'pins') p
            WHERE s.repository_id = repository AND s.digest = digests[ends.n] AND NOT p.value ? 'harmless'
            GROUP BY 1, 2
        ), judged AS MATERIALIZED (
            SELECT url, source, url IS NOT NULL AND u.followed IS NULL AND u.problem IS NULL AS is_new,
                   EXISTS (SELECT FROM unnest(revisions) revision
                           WHERE ingest.is_copy(holders, u.repository_id, revision)) AS is_copy
            FROM written LEFT JOIN ingest.followed(repository, url COLLATE "default", since) u ON true
        )
        SELECT array_agg(url) FILTER (WHERE is_copy), array_agg(source) FILTER (WHERE is_copy),
               jsonb_agg(jsonb_build_object('what', 'url', 'parent', repository, 'url', url))
                   FILTER (WHERE is_new)
        INTO copies, sources, needs FROM judged;
        IF needs IS NOT NULL THEN
            RETURN;
        END IF;
        FOR n IN 1 .. last LOOP
            IF digests[n] IS NOT NULL THEN
                plan := plans -> shapes[n];
                IF plan IS NULL THEN
                    SELECT ingest.deciding_plan(s.content, copies, sources, holders) INTO plan
                    FROM ingest.pin_sets s WHERE s.repository_id = repository AND s.digest = digests[n];
                    plans := plans || jsonb_build_object(shapes[n], plan);
                END IF;
                SELECT s.content -> 'pins', CASE WHEN plan -> 'copies' = 'false' THEN jsonb_build_object(
                           'variables', s.content -> 'variables', 'folder', s.content -> 'folder') END
                INTO pins, rest
                FROM ingest.pin_sets s WHERE s.repository_id = repository AND s.digest = digests[n];
                own := (SELECT coalesce(jsonb_object_agg(path, (pins -> path) || (plan -> 'mark')), '{}')
                        FROM jsonb_array_elements_text(plan -> 'paths') path);
                in_step := plan -> 'in_step';
                IF n = last AND plan -> 'copies' = 'false' THEN  -- all, to tell of any that is closed
                    own := coalesce(pins, '{}');
                END IF;
            ELSIF in_step THEN
                SELECT jsonb_object_agg(p.key, p.value || jsonb_build_object(
                           'revision', coalesce(rolls[n] -> p.key -> 1, p.value -> 'revision'))),
                       bool_and(coalesce(rolls[n] -> p.key -> 0 = p.value -> 'revision', true))
                INTO own, in_step FROM jsonb_each(own) p;
            END IF;
            IF digests[n] IS NULL AND in_step IS NOT TRUE THEN
                unread := unread || shas[n];
            ELSE
                sets[n] := coalesce(jsonb_strip_nulls(rest), '{}')
                           || jsonb_build_object('pins', own, 'problems', plan -> 'problems');
            END IF;
        END LOOP;
    END IF;
    needs := (SELECT jsonb_agg(jsonb_build_object('what', 'version', 'revision', v.sha) ORDER BY v.n DESC)
              FROM unnest(unread) WITH ORDINALITY v (sha, n));
END $$;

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
