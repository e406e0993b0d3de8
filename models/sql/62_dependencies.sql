-- The dependencies that a range moved, and theirs. The workers ask the same functions what to fetch.

-- A repository that holds a commit.
CREATE OR REPLACE FUNCTION ingest.holder(sha text) RETURNS int LANGUAGE sql STABLE AS $$
    SELECT min(m.repository_id + 0) FROM ingest.repository_commits m  -- + 0: not by the other index
    WHERE m.commit_id = (SELECT c.id FROM ingest.commits c WHERE c.sha = holder.sha COLLATE "C")
$$;

CREATE OR REPLACE FUNCTION ingest.dependency_problem(parent_id int, VARIADIC parts text[])
RETURNS TABLE (problem text, seen_at timestamptz) LANGUAGE sql STABLE AS $$
    SELECT p.problem, p.seen_at FROM ingest.dependency_problems p
    WHERE p.repository_id = parent_id AND p.key = ingest.pin_key(VARIADIC parts)
$$;

-- `prefix` is the parent's path and a slash, or empty at the top.
CREATE OR REPLACE FUNCTION ingest.checkout_path(prefix text, path text, pin jsonb) RETURNS text
LANGUAGE sql IMMUTABLE
RETURN CASE WHEN pin ? 'rooted' AND path ^@ prefix THEN path
            ELSE regexp_replace(prefix || path, '[^/]*[^/.][^/]*/\.\./', '') END;

-- Past these, nesting is refused. Breadth multiplies how many moved at each level on the way down.
CREATE OR REPLACE FUNCTION ingest.nesting_problem(depth int, breadth bigint) RETURNS text
LANGUAGE sql IMMUTABLE
RETURN CASE WHEN depth > 8 THEN 'it is nested deeper than the limit of 8 levels'
            WHEN breadth > 100000 THEN 'nested dependencies multiply past the limit of 100,000'
       END || '; ask for a range of its parent';

-- One level: what differs between the pins of two commits that have been read. `above` has the
-- repositories on the way down, this one last. With `paths`, only what lies in or holds one.
-- An `outcome` is 'added', 'dropped', 'moved', or 'refused' if no request could open it.
CREATE OR REPLACE FUNCTION ingest.moved_dependencies(
    above int[], old text, new text, members text[], scope text, prefix text, breadth bigint,
    paths text[]
) RETURNS TABLE (
    path text, url text, old_revision text, new_revision text, nested text, history jsonb,
    followed text, theirs int, outcome text, problem text, fan_out bigint
) LANGUAGE plpgsql STABLE
SET search_path = pg_catalog, pg_temp :keep_to_indexes AS $$
DECLARE
    here CONSTANT int := above[cardinality(above)];
    old_set CONSTANT jsonb := ingest.pins_at(here, old);
    new_set CONSTANT jsonb := ingest.pins_at(here, new);
    histories CONSTANT jsonb := ingest.rolls_by_path(here, new, members);
    move record;
    source text;
    refusal text;
BEGIN
    FOR move IN
        SELECT *, coalesce(d.new_pin, d.old_pin) AS pin, count(*) OVER () AS moves
        FROM ingest.pin_differences(old_set, new_set, scope) d WHERE old <> new
        ORDER BY d.path COLLATE "C"
    LOOP
        path := ingest.checkout_path(prefix, move.path, move.pin);
        url := move.pin ->> 'url';
        old_revision := ingest.revision_of(move.old_pin);
        new_revision := ingest.revision_of(move.new_pin);
        CONTINUE WHEN old_revision = nullif(new_revision, '') OR paths IS NOT NULL AND NOT EXISTS (
            SELECT FROM unnest(paths) given, ltrim(given, '/') wanted
            WHERE wanted || '/' ^@ (path || '/') OR path ^@ (wanted || '/'));
        SELECT * INTO followed, theirs, refusal FROM ingest.followed(here, url, '-infinity');
        CONTINUE WHEN theirs = ANY (above) OR followed IS NULL
            AND ingest.holder(move.pin ->> 'revision') = ANY (above);
        nested := coalesce(move.pin ->> 'nested', 'none');
        history := histories -> move.path;
        fan_out := breadth * move.moves;
        problem := coalesce(move.new_pin ->> 'problem', move.old_pin ->> 'problem',
                            ingest.nesting_problem(cardinality(above), fan_out));
        outcome := CASE WHEN old_revision IS NULL THEN 'added' WHEN new_revision IS NULL
                        THEN 'dropped' WHEN problem IS NOT NULL THEN 'refused' ELSE 'moved' END;
        IF outcome IN ('added', 'dropped') THEN
            problem := format('it was %s, so it has no range; its history is at %s', outcome, coalesce(
                coalesce(followed, url) || '/+log/' || (move.pin ->> 'revision'), url, 'no known URL'));
        ELSIF outcome = 'moved' THEN
            problem := CASE WHEN url IS NULL THEN '.gitmodules gives it no URL; ingest its commits '
                                                  'from their own repository' ELSE refusal END;
        END IF;
        RETURN NEXT;
    END LOOP;

    FOR source, problem IN
        SELECT DISTINCT ON (p.key) p.key, format(
            '%s (at %s), so dependencies may be missing; mend it, or choose another end',
            p.value, left(side.sha, 10))
        FROM (VALUES (new, new_set), (old, old_set)) side (sha, pins),
            jsonb_each_text(side.pins -> 'problems') p
        WHERE (scope = 'all' OR p.key = 'gitlink') AND old <> new
    LOOP
        RETURN QUERY SELECT
            prefix || CASE source WHEN 'gitlink' THEN '.gitmodules' WHEN 'DEPS' THEN 'DEPS'
                                  ELSE 'default.xml' END,
            NULL, NULL, NULL, NULL, NULL::jsonb, NULL, NULL::int, 'refused', problem, breadth;
    END LOOP;
END $$;

-- Every level, each dependency before its own. One that is open but whose own dependencies are
-- not known has both commits and a `problem`. It is `settled` if no fetch could add to it.
CREATE OR REPLACE FUNCTION ingest.dependency_tree(
    above int[], old text, new text, members text[], scope text, prefix text, breadth bigint,
    paths text[]
) RETURNS TABLE (
    path text, url text, repository_id int, old_revision text, new_revision text, old_sha text,
    new_sha text, added text[], removed text[], added_by text[], removed_by text[], rolls int,
    problem text, failed boolean, settled boolean
) LANGUAGE plpgsql STABLE
SET search_path = pg_catalog, pg_temp :keep_to_indexes AS $$
DECLARE
    here CONSTANT int := above[cardinality(above)];
    move record;
    unplaced text;
    unread boolean;
    descends boolean;
BEGIN
    FOR move IN
        SELECT * FROM ingest.moved_dependencies(above, old, new, members, scope, prefix, breadth, paths)
    LOOP
        SELECT move.path, coalesce(move.followed, move.url), move.old_revision, move.new_revision,
               coalesce(move.theirs, ingest.holder(move.new_revision)), move.problem,
               coalesce(jsonb_array_length(move.history -> 'rolls'), 0), move.outcome = 'refused'
        INTO path, url, old_revision, new_revision, repository_id, problem, rolls, failed;
        SELECT * INTO old_sha, new_sha, added, removed, added_by, removed_by, unplaced
        FROM ingest.opened_dependency(repository_id, old_revision, new_revision, move.history)
        WHERE move.outcome = 'moved';
        IF move.outcome <> 'moved' THEN
            settled := true;
            RETURN NEXT;
            CONTINUE;
        END IF;
        CONTINUE WHEN old_sha = new_sha;

        unread := ingest.pins_at(repository_id, old_sha) IS NULL
                  OR ingest.pins_at(repository_id, new_sha) IS NULL;
        descends := added IS NOT NULL AND (
            move.nested = 'all' OR move.nested = 'gitlinks' AND ingest.may_move_gitlinks(added || removed));
        failed := added IS NULL OR descends AND unread;
        settled := NOT failed AND (unplaced IS NULL OR move.problem IS NOT NULL OR EXISTS (
            SELECT FROM ingest.dependency_problem(here, move.url, unplaced) p
            WHERE p.seen_at > now() - interval '1 day'));
        problem := CASE WHEN failed THEN
            CASE WHEN added IS NULL THEN '' ELSE 'its own dependencies are not known: ' END || coalesce(
                move.problem,
                (SELECT p.problem FROM ingest.dependency_problem(here, move.url, old_revision, new_revision) p),
                'it has not been opened; run gitiles-ingest log --deps on this range') END;
        RETURN NEXT;
        IF descends AND NOT unread THEN
            RETURN QUERY SELECT * FROM ingest.dependency_tree(
                above || repository_id, old_sha, new_sha, added, move.nested, path || '/',
                move.fan_out, paths);
        END IF;
    END LOOP;
END $$;

-- The dependencies of a stored range, for two IDs. `paths` may be NULL. If its pins have not been
-- read, and may have moved, one row says so.
CREATE OR REPLACE FUNCTION ingest.range_dependencies(repository int, old text, new text, paths text[])
RETURNS TABLE (
    path text, url text, repository_id int, old_revision text, new_revision text, old_sha text,
    new_sha text, added text[], removed text[], added_by text[], removed_by text[], rolls int,
    problem text, failed boolean, settled boolean
) LANGUAGE plpgsql STABLE
SET search_path = pg_catalog, pg_temp :keep_to_indexes AS $$
DECLARE
    span record;
BEGIN
    IF ingest.pins_at(repository, old) IS NOT NULL AND ingest.pins_at(repository, new) IS NOT NULL THEN
        RETURN QUERY SELECT * FROM ingest.dependency_tree(
            ARRAY[repository], old, new, ingest.pin_range(repository, old, new), 'all', '', 1, paths);
        RETURN;
    END IF;
    span := ingest.pin_span(repository, ARRAY[old, new]);
    IF span.added IS NULL OR EXISTS (
        SELECT FROM ingest.commits c
        WHERE c.sha = ANY (span.added || span.removed COLLATE "C") AND ingest.may_roll(c, true)
    ) THEN
        SELECT '.', r.url, 0, true, false,
               'the pins of this range have not been read; run gitiles-ingest log --deps on it'
        INTO path, url, rolls, failed, settled, problem
        FROM ingest.repositories r WHERE r.id = repository;
        RETURN NEXT;
    END IF;
END $$;
