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

-- Whether a commit's checkout has `fix`, and in which `dependency`. The shallowest copies of its
-- repository decide, and are `seen`. `obstacle` says why one of them could not be opened.
-- `closed` is a dependency that could not be looked into. What was learnt of URLs and problems
-- before `since` does not count, since settings and hosts change.
CREATE OR REPLACE FUNCTION ingest.carrying(
    top int, version text, fix text, since timestamptz,
    OUT verdict boolean, OUT dependency text, OUT seen boolean, OUT obstacle text, OUT closed text,
    OUT needs jsonb
) LANGUAGE plpgsql STABLE
SET search_path = pg_catalog, pg_temp :keep_to_indexes AS $$
DECLARE
    holders CONSTANT int[] := ARRAY(
        SELECT m.repository_id FROM ingest.repository_commits m
        WHERE m.commit_id = (SELECT c.id FROM ingest.commits c WHERE c.sha = fix COLLATE "C"));
    level jsonb := jsonb_build_array(jsonb_build_object(
        'repository', top, 'sha', version, 'scope', 'all', 'prefix', '', 'above', ARRAY[top]));
    deeper jsonb;
    deeper_needs jsonb;
    visited text[] := '{}';
    node record;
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
                AS n (repository int, sha text, scope text, prefix text, above int[])
        LOOP
            pins := ingest.pins_at(node.repository, node.sha);
            IF pins IS NULL THEN
                needs := needs || jsonb_build_object('what', 'version', 'revision', node.sha);
            END IF;
            obstacle := coalesce(obstacle, (SELECT min(value) FROM jsonb_each_text(pins -> 'problems')
                                      WHERE node.scope = 'all' OR key = 'gitlink'));
            FOR pin IN
                SELECT ingest.checkout_path(node.prefix, p.key, p.value) AS path, given.*, u.*,
                       sha, coalesce(u.repository_id = ANY (holders), false) OR EXISTS (
                           SELECT FROM ingest.commits c, unnest(holders) holder
                           WHERE c.sha = pinned.sha COLLATE "C" AND ingest.holds(holder, c.id)) AS is_copy,
                       coalesce(given.unpinned, u.problem, (
                           SELECT d.problem FROM ingest.dependency_problem(
                               node.repository, given.url, given.revision) d
                           WHERE d.seen_at >= since)) AS cause
                FROM jsonb_each(pins -> 'pins') p
                CROSS JOIN LATERAL (
                    SELECT p.value ->> 'url', p.value ->> 'revision', p.value ->> 'nested',
                           p.value ->> 'problem') given (url, revision, nested, unpinned)
                LEFT JOIN ingest.followed(node.repository, given.url, since) u ON true
                CROSS JOIN ingest.pinned(u.repository_id, given.revision) pinned (sha)
                WHERE (node.scope = 'all' OR p.value ? 'submodule')
                  AND (u.repository_id = ANY (node.above)) IS NOT TRUE
                ORDER BY p.key COLLATE "C"
            LOOP
                need := jsonb_build_object('parent', node.repository, 'url', pin.url,
                                           'revision', pin.revision, 'followed', pin.followed);
                IF pin.url IS NOT NULL AND pin.followed IS NULL AND pin.problem IS NULL THEN
                    needs := needs || (need || '{"what": "url"}');
                ELSIF pin.is_copy THEN
                    seen := true;
                    has := ingest.pin_has(coalesce(pin.repository_id, holders[1]), pin.sha, fix);
                    IF has THEN
                        SELECT true, pin.path, NULL, '[]' INTO verdict, dependency, obstacle, needs;
                        RETURN;
                    ELSIF has IS NULL AND (pin.cause IS NOT NULL OR pin.url IS NULL) THEN
                        obstacle := format('%s: %s', pin.path, coalesce(pin.cause, 'it has no URL'));
                    ELSIF has IS NULL THEN
                        needs := needs || (need || '{"what": "range"}');
                    END IF;
                ELSIF pin.cause IS NOT NULL THEN
                    closed := coalesce(closed, format('%s: %s', pin.path, pin.cause));
                ELSIF pin.nested IS NULL OR pin.url IS NULL
                      OR concat(pin.followed, pin.revision) = ANY (visited)
                      OR ingest.nesting_problem(cardinality(node.above) + 1, 0) IS NOT NULL THEN
                    CONTINUE;
                ELSIF ingest.pins_at(pin.repository_id, pin.sha) IS NULL THEN
                    deeper_needs := deeper_needs || (need || '{"what": "pins"}');
                ELSE
                    visited := visited || concat(pin.followed, pin.revision);
                    deeper := deeper || jsonb_build_object(
                        'repository', pin.repository_id, 'sha', pin.sha, 'scope', pin.nested,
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

-- The commits on the mainline's first parents, from a place on, that may move a pin.
-- OFFSET 0 starts from that stretch of the mainline, where a join might judge every stored commit.
CREATE OR REPLACE FUNCTION ingest.pin_versions(
    repository int, tip text, lowest bigint, OUT shas text[], OUT clocks bigint[]
) LANGUAGE plpgsql STABLE
SET search_path = pg_catalog, pg_temp :keep_to_indexes AS $$
DECLARE
    has_manifest CONSTANT boolean := ingest.has_manifest(repository, tip);
BEGIN
    SELECT array_agg(c.sha ORDER BY m.place), array_agg(m.clock ORDER BY m.place) INTO shas, clocks
    FROM ingest.mainline m, LATERAL (
        SELECT c.sha FROM ingest.commits c
        WHERE c.id = m.commit_id AND (c.sha = tip OR ingest.may_roll(c, has_manifest)) OFFSET 0) c
    WHERE m.repository_id = repository AND m.place >= lowest AND ingest.on_line(m.place);
END $$;

-- The search. It looks at the tip, and at the versions that follow the commit's date. Between two
-- that disagree it looks halfway, and around each change it looks at every version nearby and at
-- the reverts of that roll. `rolls` are the changes, oldest first. Some version has `seen` the
-- commit's repository among its dependencies.
CREATE OR REPLACE FUNCTION ingest.search_rolls(
    repository int, fix text, since timestamptz, whole_line boolean DEFAULT false,
    OUT rolls jsonb, OUT seen boolean, OUT obstacle text, OUT needs jsonb
) LANGUAGE plpgsql STABLE
SET search_path = pg_catalog, pg_temp :keep_to_indexes AS $$
DECLARE
    nearby CONSTANT int := 24;
    tip CONSTANT text := ingest.resolve(repository, 'HEAD');
    top CONSTANT bigint := (
        SELECT m.place FROM ingest.commits c, ingest.landing(repository, c.id) m
        WHERE c.sha = tip COLLATE "C");
    written CONSTANT bigint := (
        SELECT coalesce(date_part('epoch', c.committed_at), 0) FROM ingest.commits c
        WHERE c.sha = fix COLLATE "C");
    lowest bigint := 0;
    versions text[];
    clocks bigint[];
    last int;
    first_after int;
    wanted int[];
    looked boolean[];
    verdicts boolean[];
    paths text[];
    obstacles text[];
    here int;
    before int;
    answer record;
    closed text;
BEGIN
    IF top IS NULL THEN
        RAISE no_data_found USING
            MESSAGE = 'the answer depends on history of the default branch that is not stored',
            HINT = 'Ingest the repository with no --since, or run gitiles-ingest carried.';
    END IF;
    IF NOT whole_line THEN
        SELECT coalesce(min(m.place) - (1000::bigint << 32), 0) INTO lowest FROM (
            SELECT place FROM ingest.mainline
            WHERE repository_id = repository AND clock < written ORDER BY place DESC LIMIT 1) m;
    END IF;
    SELECT * INTO versions, clocks FROM ingest.pin_versions(repository, tip, lowest);
    last := cardinality(versions);
    first_after := 1 + (SELECT count(*) FROM unnest(clocks) clock WHERE clock < written);
    looked := array_fill(false, ARRAY[last]);
    verdicts := array_fill(NULL::boolean, ARRAY[last]);
    wanted := ARRAY[last];
    needs := '[]';
    LOOP
        wanted := ARRAY(SELECT DISTINCT n FROM unnest(wanted) n WHERE NOT looked[n] ORDER BY n DESC);
        EXIT WHEN wanted = '{}';
        FOREACH here IN ARRAY wanted LOOP
            answer := ingest.carrying(repository, versions[here], fix, since);
            looked[here] := true;
            verdicts[here] := answer.verdict;
            paths[here] := answer.dependency;
            obstacles[here] := answer.obstacle;
            seen := seen IS TRUE OR answer.seen;
            closed := coalesce(closed, answer.closed);
            needs := needs || answer.needs;
        END LOOP;
        IF needs <> '[]' THEN
            RETURN;
        END IF;

        wanted := ARRAY(SELECT generate_series(
            CASE WHEN last <= 2 * nearby THEN 1 ELSE first_after - 1 END,
            CASE WHEN last <= 2 * nearby THEN last ELSE first_after + nearby END));
        SELECT 0, '[]', obstacles[last] INTO before, rolls, obstacle;
        FOREACH here IN ARRAY ARRAY(SELECT n FROM generate_series(1, last) n WHERE verdicts[n] IS NOT NULL) LOOP
            IF verdicts[here] <> (verdicts[before] IS TRUE) THEN
                wanted := wanted || coalesce(
                    (SELECT ARRAY[n] FROM generate_series(before + 1, here - 1) n WHERE NOT looked[n]
                     ORDER BY abs(before + here - 2 * n), n LIMIT 1),
                    ARRAY(SELECT generate_series(here - nearby, here + nearby)
                          UNION ALL
                          SELECT array_position(versions, l.sha) - step
                          FROM git.commit_links l, generate_series(0, 1) step
                          WHERE l.target_sha = versions[here] COLLATE "C"));
                rolls := rolls || jsonb_build_object(
                    'sha', versions[here], 'added', verdicts[here],
                    'dependency', coalesce(paths[here], paths[before]));
                -- A version that could not be judged may itself be the roll.
                obstacle := coalesce(obstacle, CASE WHEN here > before + 1 THEN obstacles[here - 1] END);
            END IF;
            before := here;
        END LOOP;
        IF verdicts[1] AND lowest > 0 THEN  -- its date was far off
            SELECT * INTO rolls, seen, obstacle, needs FROM ingest.search_rolls(repository, fix, since, true);
            RETURN;
        END IF;
    END LOOP;
    IF NOT seen THEN
        obstacle := coalesce(obstacle, 'no dependency that could be opened holds the commit; ' || closed);
    END IF;
END $$;

CREATE OR REPLACE FUNCTION ingest.carried(repository int, fix text)
RETURNS TABLE (sha text, dependency text, added boolean) LANGUAGE plpgsql STABLE
SET search_path = pg_catalog, pg_temp :keep_to_indexes AS $$
DECLARE
    search CONSTANT record := ingest.search_rolls(repository, fix, '-infinity');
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
