-- The dependencies that a range moved, and theirs. The workers ask the same functions what to fetch.
-- A pin is JSON, whose keys worker/formats/pins/records.py explains.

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

-- Past these, nesting is refused. Breadth multiplies how many moved at each level on the way down.
CREATE OR REPLACE FUNCTION ingest.nesting_problem(depth int, breadth bigint) RETURNS text
LANGUAGE sql IMMUTABLE
RETURN CASE WHEN depth > 8 THEN 'it is nested deeper than the limit of 8 levels'
            WHEN breadth > 100000 THEN 'nested dependencies multiply past the limit of 100,000'
       END || '; ask for a range of its parent';

-- One level: what differs between the pins of two commits that have been read. `above` has the
-- repositories on the way down, this one last. `handed` has each end's ingest.handed_down, as
-- `below` has for the next level. With `paths`, only what lies in or holds one; and what lies
-- `outside` them, but may put its own dependencies there.
-- An `outcome` is 'added', 'dropped', 'moved', 'harmless' if it is not meant to be opened or follows
-- one branch at both ends, or 'refused' if no request could open it.
CREATE OR REPLACE FUNCTION ingest.moved_dependencies(
    above int[], old text, new text, members text[], scope text, prefix text, breadth bigint,
    paths text[], handed jsonb
) RETURNS TABLE (
    path text, url text, old_revision text, new_revision text, nested text, history jsonb,
    followed text, theirs int, outcome text, problem text, fan_out bigint, below jsonb, outside boolean
) LANGUAGE plpgsql STABLE
SET search_path = pg_catalog, pg_temp :keep_to_indexes AS $$
DECLARE
    here CONSTANT int := above[cardinality(above)];
    old_set CONSTANT jsonb := ingest.pins_via(here, old, scope, prefix, handed -> 'old');
    new_set CONSTANT jsonb := ingest.pins_via(here, new, scope, prefix, handed -> 'new');
    histories CONSTANT jsonb := ingest.rolls_by_path(here, new, members, handed -> 'new' ->> 'file');
    unclaimed CONSTANT text[] := ARRAY(
        SELECT wanted FROM unnest(paths) given, ltrim(given, '/') wanted WHERE NOT EXISTS (
            SELECT FROM jsonb_each(new_set -> 'pins') p
            WHERE wanted || '/' ^@ (ingest.checkout_path(prefix, p.key, p.value) || '/')));
    move record;
    refusal text;
    differs boolean;
    stays boolean;
    pinned int;
BEGIN
    IF old = new AND NOT handed @> '{"differs": true}' THEN
        RETURN;
    END IF;
    FOR move IN
        SELECT *, coalesce(d.new_pin, d.old_pin) AS pin, count(*) OVER () AS moves
        FROM ingest.pin_differences(old_set, new_set) d
        WHERE paths IS NOT NULL  -- else a twin's commits are listed once, under the other's path
           OR NOT (coalesce(d.old_pin ? 'twin', true) AND coalesce(d.new_pin ? 'twin', true))
        ORDER BY d.path COLLATE "C"
    LOOP
        path := ingest.checkout_path(prefix, move.path, move.pin);
        url := move.pin ->> 'url';
        old_revision := ingest.revision_of(move.old_pin);
        new_revision := ingest.revision_of(move.new_pin);
        nested := coalesce(move.pin ->> 'nested', 'none');
        SELECT * INTO followed, theirs, refusal FROM ingest.followed(here, url, '-infinity');
        differs := move.old_pin ? 'handed' AND move.new_pin ? 'handed'
            AND (move.old_pin -> 'handed', move.old_pin -> 'file')
                IS DISTINCT FROM (move.new_pin -> 'handed', move.new_pin -> 'file');
        -- It stands still, and nothing that it is handed has changed.
        CONTINUE WHEN move.old_pin -> 'label' = move.new_pin -> 'label'
            OR old_revision = nullif(new_revision, '') AND NOT differs
               AND (NOT move.pin ? 'floats' OR ingest.pinned(theirs, new_revision) IS NOT NULL);
        stays := move.old_pin ? 'floats' AND move.new_pin ? 'floats' AND NOT differs
            AND (old_revision, move.old_pin -> 'problem')
                IS NOT DISTINCT FROM (new_revision, move.new_pin -> 'problem');
        pinned := CASE WHEN followed IS NULL THEN ingest.holder(move.pin ->> 'revision') ELSE theirs END;
        CONTINUE WHEN pinned = ANY (trim_array(above, 1));  -- a cycle, back to one that is listed above
        below := jsonb_strip_nulls(jsonb_build_object(
            'old', ingest.handed_down(handed -> 'old', old_set, path, move.pin - 'file' || jsonb_strip_nulls(
                jsonb_build_object('file', move.old_pin -> 'file'))),
            'new', ingest.handed_down(handed -> 'new', new_set, path, move.pin), 'differs', differs));
        outside := paths IS NOT NULL AND NOT EXISTS (
            SELECT FROM unnest(paths) given, ltrim(given, '/') wanted
            WHERE wanted || '/' ^@ (path || '/') OR path ^@ (wanted || '/'));
        -- No wanted path can lie in it, or in a dependency of its own.
        CONTINUE WHEN outside AND NOT EXISTS (
            SELECT FROM unnest(unclaimed) wanted
            WHERE (below -> 'new' ->> 'top') || wanted || '/' ^@ (below -> 'new' ->> 'root'));
        history := histories -> move.path;
        fan_out := breadth * move.moves;
        problem := coalesce(
            move.new_pin ->> 'problem', move.old_pin ->> 'problem',
            (SELECT ingest.branch_problem(name) FROM unnest(ARRAY[new_revision, old_revision]) name
             WHERE ingest.is_branch(theirs, name) LIMIT 1),
            ingest.nesting_problem(cardinality(above), fan_out));
        outcome := CASE WHEN old_revision IS NULL THEN 'added' WHEN new_revision IS NULL THEN 'dropped'
                        WHEN move.old_pin ? 'harmless' OR move.new_pin ? 'harmless' THEN 'harmless'
                        WHEN problem IS NULL THEN 'moved' WHEN stays THEN 'harmless' ELSE 'refused' END;
        IF outcome IN ('added', 'dropped') THEN
            problem := format('it was %s, so it has no range; its history is at %s', outcome, coalesce(
                coalesce(followed, url) || '/+log/' || (move.pin ->> 'revision'), url, 'no known URL'));
        ELSIF outcome = 'moved' AND pinned = here THEN
            outcome := 'harmless';
            problem := format('it is its parent''s own repository; its commits are %s/+log/%s..%s',
                (SELECT r.url FROM ingest.repositories r WHERE r.id = here), old_revision, new_revision);
        ELSIF outcome = 'moved' THEN
            problem := CASE WHEN url IS NULL THEN 'it has no URL; ingest its commits from their own '
                                                  'repository'
                            WHEN refusal IS NOT NULL THEN coalesce(move.pin ->> 'unfollowed', refusal) END;
        END IF;
        CONTINUE WHEN outside AND problem IS NOT NULL;
        RETURN NEXT;
    END LOOP;

    RETURN QUERY
    SELECT DISTINCT ON (p.key) prefix || coalesce(side.pins -> 'files' ->> p.key, p.key),
        NULL, NULL, NULL, NULL, NULL::jsonb, NULL, NULL::int, 'refused', format(
            '%s (at %s), so dependencies may be missing; mend it, or choose another end',
            p.value, left(side.sha, 10)), breadth, NULL::jsonb, false
    FROM (VALUES (new, new_set), (old, old_set)) side (sha, pins), jsonb_each_text(side.pins -> 'problems') p;
END $$;

-- Every level, each dependency before its own. One that is open but whose own dependencies are
-- not known has both commits and a `problem`. It is `settled` if no fetch could add to it.
-- `parent` is the path of the one that pins it, which need not be a folder above it.
CREATE OR REPLACE FUNCTION ingest.dependency_tree(
    above int[], old text, new text, members text[], scope text, prefix text, breadth bigint,
    paths text[], handed jsonb
) RETURNS TABLE (
    path text, url text, repository_id int, old_revision text, new_revision text, old_sha text,
    new_sha text, added text[], removed text[], added_by text[], removed_by text[], rolls int,
    problem text, failed boolean, settled boolean, parent text, parent_url text
) LANGUAGE plpgsql STABLE
SET search_path = pg_catalog, pg_temp :keep_to_indexes AS $$
DECLARE
    here CONSTANT int := above[cardinality(above)];
    move record;
    unplaced text;
    unread boolean;
    descends boolean;
    cause text;
BEGIN
    parent := nullif(rtrim(prefix, '/'), '');
    parent_url := (SELECT r.url FROM ingest.repositories r WHERE r.id = here);
    FOR move IN
        SELECT * FROM ingest.moved_dependencies(
            above, old, new, members, scope, prefix, breadth, paths, handed)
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
        -- Two names for one commit.
        CONTINUE WHEN old_sha = new_sha AND NOT move.below @> '{"differs": true}';

        descends := added IS NOT NULL AND move.nested <> 'none'
                    AND (move.nested <> 'gitlinks' OR ingest.may_move_gitlinks(added || removed));
        unread := descends AND EXISTS (
            SELECT FROM (VALUES (old_sha, 'old'), (new_sha, 'new')) side (sha, name)
            WHERE ingest.pins_via(repository_id, side.sha, move.nested, '', move.below -> side.name) IS NULL
               OR split_part(ingest.reader_at(repository_id, side.sha), ':', 1)
                  <> split_part(ingest.reader_at(here, new), ':', 1));
        failed := added IS NULL OR unread;
        settled := NOT failed AND (unplaced IS NULL OR move.problem IS NOT NULL OR EXISTS (
            SELECT FROM ingest.dependency_problem(here, move.url, unplaced) p
            WHERE p.seen_at > now() - interval '1 day'));
        cause := coalesce(move.problem, (
            SELECT p.problem FROM ingest.dependency_problem(here, move.url, old_revision, new_revision) p));
        problem := CASE WHEN failed THEN
            CASE WHEN added IS NOT NULL THEN 'its own dependencies are not known: '
                 WHEN old_revision = new_revision THEN format(
                     'it follows the branch %s, unless its host says that this is a tag: ', new_revision)
                 ELSE '' END
            || coalesce(cause, 'it has not been opened; run gitiles-ingest log --deps on this range') END;
        -- One outside the paths was opened only to reach its own dependencies.
        IF failed AND (cause IS NULL OR NOT move.outside)
           OR NOT move.outside AND old_sha IS DISTINCT FROM new_sha THEN
            -- One name at both ends is a tag or a branch, and the range moved neither.
            failed := failed AND (old_revision <> new_revision OR move.below @> '{"differs": true}');
            RETURN NEXT;
        END IF;
        IF descends AND NOT unread THEN
            RETURN QUERY SELECT * FROM ingest.dependency_tree(
                above || repository_id, old_sha, new_sha, added, move.nested, path || '/',
                move.fan_out, paths, move.below);
        END IF;
    END LOOP;
END $$;

-- The dependencies of a stored range, for two IDs. `paths` may be NULL. If its pins have not been
-- read by one reader, and may have moved, one row says so.
CREATE OR REPLACE FUNCTION ingest.range_dependencies(repository int, old text, new text, paths text[])
RETURNS TABLE (
    path text, url text, repository_id int, old_revision text, new_revision text, old_sha text,
    new_sha text, added text[], removed text[], added_by text[], removed_by text[], rolls int,
    problem text, failed boolean, settled boolean, parent text, parent_url text
) LANGUAGE plpgsql STABLE
SET search_path = pg_catalog, pg_temp :keep_to_indexes AS $$
DECLARE
    span record;
BEGIN
    IF ingest.reader_at(repository, old) = ingest.reader_at(repository, new) THEN
        -- Two files of a checkout may pin the same thing.
        RETURN QUERY
        SELECT d.path, d.url, d.repository_id, d.old_revision, d.new_revision, d.old_sha, d.new_sha, d.added,
               d.removed, d.added_by, d.removed_by, d.rolls, d.problem, d.failed, d.settled,
               d.parent, d.parent_url
        FROM (
            SELECT DISTINCT ON (t.path, t.url, t.old_revision, t.new_revision, t.problem) *
            FROM ingest.dependency_tree(
                ARRAY[repository], old, new, ingest.pin_range(repository, old, new), 'all', '', 1, paths,
                '{}') WITH ORDINALITY t
            ORDER BY t.path, t.url, t.old_revision, t.new_revision, t.problem, t.ordinality) d
        ORDER BY d.ordinality;
        RETURN;
    END IF;
    span := ingest.pin_span(repository, ARRAY[old, new]);
    IF span.added IS NULL OR EXISTS (
        SELECT FROM ingest.commits c
        WHERE c.sha = ANY (span.added || span.removed COLLATE "C")
          AND ingest.may_roll(c, ingest.pin_paths(repository))
    ) THEN
        SELECT '.', r.url, 0, true, false,
               'the pins of this range have not been read; run gitiles-ingest log --deps on it'
        INTO path, url, rolls, failed, settled, problem
        FROM ingest.repositories r WHERE r.id = repository;
        RETURN NEXT;
    END IF;
END $$;
