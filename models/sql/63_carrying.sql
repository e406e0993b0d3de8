-- Whether one version of a repository's pins has a dependency's commit.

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

-- Whether a checkout has `fix`. `top_pins` are from ingest.deciding_pins. The shallowest copies of
-- its repository decide, and `dependency` is the one that has it, or else the first. `known` says of
-- some commits whether they have it; `lacking` is one more that does not.
-- There is no verdict if an `obstacle` keeps a copy from being opened, or if there is no copy and a
-- dependency whose own pins count is `hidden`. `closed` is any other that could not be looked into.
-- What was learnt of URLs and problems before `since` does not count, since settings and hosts change.
CREATE OR REPLACE FUNCTION ingest.carrying(
    top int, top_pins jsonb, fix text, known jsonb, since timestamptz,
    OUT verdict boolean, OUT dependency text, OUT obstacle text, OUT hidden text, OUT closed text,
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
    too_deep text;
BEGIN
    needs := '[]';
    WHILE level <> '[]' LOOP
        SELECT '[]', '[]' INTO deeper, deeper_needs;
        FOR node IN
            SELECT * FROM jsonb_to_recordset(level)
                AS n (repository int, pins jsonb, via jsonb, prefix text, above int[])
        LOOP
            obstacle := coalesce(obstacle, (SELECT min(value) FROM jsonb_each_text(node.pins -> 'problems')));
            too_deep := ingest.nesting_problem(cardinality(node.above) + 1, 0);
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
                    dependency := coalesce(dependency, pin.path);
                    has := known -> pin.sha;
                    IF has IS NULL THEN
                        has := ingest.pin_has(coalesce(pin.repository_id, holders[1]), pin.sha, fix);
                        lacking := CASE WHEN NOT has THEN pin.sha ELSE lacking END;
                    END IF;
                    IF has THEN
                        SELECT true, pin.path, NULL, NULL, '[]' INTO verdict, dependency, obstacle, hidden, needs;
                        RETURN;
                    ELSIF has IS NULL AND (pin.cause IS NOT NULL OR pin.url IS NULL) THEN
                        obstacle := format('%s: %s', pin.path, coalesce(pin.cause, 'it has no URL'));
                    ELSIF has IS NULL THEN
                        needs := needs || (need || '{"what": "range"}');
                    END IF;
                ELSIF pin.whole ? 'harmless' THEN
                    CONTINUE;
                ELSIF pin.nested IS NULL THEN
                    IF pin.cause IS NOT NULL AND NOT (pin.whole ? 'floats' AND pin.followed IS NOT NULL) THEN
                        closed := coalesce(closed, format('%s: %s', pin.path, pin.cause));
                    END IF;
                ELSIF coalesce(pin.cause, too_deep) IS NOT NULL THEN
                    hidden := CASE WHEN hidden IS NULL THEN pin.path || ': ' || coalesce(pin.cause, too_deep)
                                   WHEN length(hidden) < 500 THEN format('%s, and %s', pin.path, hidden)
                                   ELSE hidden END;
                ELSIF pin.url IS NULL OR concat(pin.followed, pin.revision) = ANY (visited) THEN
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
        EXIT WHEN dependency IS NOT NULL OR needs <> '[]';
        needs := deeper_needs;
        EXIT WHEN needs <> '[]';
        level := deeper;
    END LOOP;
    hidden := CASE WHEN dependency IS NULL THEN hidden END;
    verdict := CASE WHEN needs = '[]' AND coalesce(obstacle, hidden) IS NULL THEN false END;
END $$;
