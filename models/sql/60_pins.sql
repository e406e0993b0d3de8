-- What commits pin, and how two commits' pins differ. worker/formats/pins/records.py has the JSON.

-- A URL may be longer than a B-tree entry.
CREATE OR REPLACE FUNCTION ingest.pin_key(VARIADIC parts text[]) RETURNS bytea LANGUAGE sql STABLE
RETURN sha256(convert_to(array_to_string(parts, E'\n', ''), 'UTF8'));

-- NULL if the commit's pins have not been read.
CREATE OR REPLACE FUNCTION ingest.pins_at(repository_id int, sha text) RETURNS jsonb
LANGUAGE sql STABLE AS $$
    SELECT s.content FROM ingest.pin_sets s
    WHERE s.repository_id = pins_at.repository_id AND s.digest = (
        SELECT p.digest FROM ingest.commit_pins p
        WHERE p.repository_id = pins_at.repository_id AND p.sha = pins_at.sha COLLATE "C")
$$;

-- Which reader stored them. The part before a colon stands for the release, the rest for rules.
CREATE OR REPLACE FUNCTION ingest.reader_at(repository_id int, sha text) RETURNS text
LANGUAGE sql STABLE AS $$
    SELECT p.reader FROM ingest.commit_pins p
    WHERE p.repository_id = reader_at.repository_id AND p.sha = reader_at.sha COLLATE "C"
$$;

-- The pattern of the paths that may hold a repository's pins; NULL if none has been read.
CREATE OR REPLACE FUNCTION ingest.pin_paths(repository int) RETURNS text LANGUAGE sql STABLE
RETURN (SELECT '^(?:' || r.watched || ')$' FROM ingest.pin_readers r WHERE r.repository_id = repository);

-- The commit that a pin's revision means; NULL if that is not known. A crawl's word on a tag
-- comes first, so a tag that has moved is followed.
CREATE OR REPLACE FUNCTION ingest.pinned(repository_id int, revision text) RETURNS text
LANGUAGE plpgsql STABLE
SET search_path = pg_catalog, pg_temp :keep_to_indexes AS $$
DECLARE
    here CONSTANT int := repository_id;
    word CONSTANT text COLLATE "C" := revision;
    resolved CONSTANT text := (SELECT r.sha FROM ingest.pinned_revisions r
                               WHERE r.repository_id = here AND r.key = ingest.pin_key(word));
BEGIN
    IF word ~ '^[0-9a-f]{7,}$' THEN
        RETURN coalesce(resolved, CASE WHEN length(word) = 40 THEN word END);
    END IF;
    RETURN coalesce(
        (SELECT f.sha FROM ingest.refs f WHERE f.repository_id = here
           AND f.name = CASE WHEN word ^@ 'refs/' THEN word ELSE 'refs/tags/' || word END),
        resolved);
END $$;

-- Whether the host has said that a pin's bare name is a branch's, and no tag's.
CREATE OR REPLACE FUNCTION ingest.is_branch(repository int, revision text) RETURNS boolean
LANGUAGE sql STABLE
RETURN EXISTS (SELECT FROM ingest.pinned_revisions r WHERE r.repository_id = repository
                 AND r.key = ingest.pin_key(revision) AND r.sha IS NULL)
       AND ingest.pinned(repository, revision) IS NULL;

CREATE OR REPLACE FUNCTION ingest.branch_problem(name text) RETURNS text LANGUAGE sql IMMUTABLE
RETURN 'it follows the branch ' || name || ', which pins no commit; pin it to an ID or a tag, '
       'or ask for a range of its own repository';

-- Where a URL in a repository's pins was followed to, or why not. No row if it has not been looked
-- at `since`.
CREATE OR REPLACE FUNCTION ingest.followed(parent_id int, url text, since timestamptz)
RETURNS TABLE (followed text, repository_id int, problem text) LANGUAGE sql STABLE AS $$
    SELECT u.followed, (SELECT r.id FROM ingest.repositories r WHERE r.url = u.followed), u.problem
    FROM ingest.dependency_urls u
    WHERE u.repository_id = parent_id AND u.key = ingest.pin_key($2) AND u.seen_at >= since
$$;

-- A dependency is known by its path and URL; or else by its URL, unless its source has that at
-- several paths; or else by its path. A side's pin is NULL where it is absent. One that may have
-- moved though it reads the same, as a branch may, is always given.
CREATE OR REPLACE FUNCTION ingest.pin_differences(old_set jsonb, new_set jsonb)
RETURNS TABLE (path text, old_path text, old_pin jsonb, new_pin jsonb) LANGUAGE plpgsql STABLE
SET search_path = pg_catalog, pg_temp :keep_to_indexes
SET enable_hashjoin = on  -- it joins two lists
AS $$
DECLARE
    old_problems CONSTANT jsonb := coalesce(old_set -> 'problems', '{}');
    new_problems CONSTANT jsonb := coalesce(new_set -> 'problems', '{}');
BEGIN
    RETURN QUERY
    WITH sides AS (
        SELECT side.is_new, pin.key AS at, pin.value AS pin,
               coalesce(regexp_replace(pin.value ->> 'url', '(\.git)?/*$', ''), pin.key) AS url
        FROM (VALUES (false, old_set -> 'pins'), (true, new_set -> 'pins')) side (is_new, pins),
            jsonb_each(side.pins) pin
    ), by_both AS (
        SELECT *, count(*) OVER (PARTITION BY at, url) = 2
                  OR count(*) OVER (PARTITION BY is_new, url, pin ->> 'source') > 1 AS stays
        FROM sides
    ), ranked AS (
        SELECT *, row_number() OVER (PARTITION BY stays, is_new, url ORDER BY at) AS rank
        FROM by_both
    ), named AS (
        SELECT *, CASE WHEN NOT stays AND count(*) OVER (PARTITION BY stays, url, rank) = 2
                       THEN concat_ws(' ', 'url', rank, url) ELSE 'path ' || at END AS identity
        FROM ranked
    )
    SELECT coalesce(b.at, a.at), coalesce(a.at, b.at), a.pin, b.pin
    FROM (SELECT * FROM named WHERE NOT is_new) a
    FULL JOIN (SELECT * FROM named WHERE is_new) b USING (identity)
    -- What is absent from a file that could not be read may well be in it.
    WHERE CASE WHEN a.pin IS NULL THEN NOT old_problems ? (b.pin ->> 'source')
               WHEN b.pin IS NULL THEN NOT new_problems ? (a.pin ->> 'source')
               ELSE a.at <> b.at OR b.pin ? 'floats'
                    OR a.pin -> 'handed' IS DISTINCT FROM b.pin -> 'handed'
                    OR a.pin -> 'file' IS DISTINCT FROM b.pin -> 'file'
                    OR (coalesce(a.pin -> 'revision', a.pin -> 'label')
                        = coalesce(b.pin -> 'revision', b.pin -> 'label')) IS NOT TRUE END;
END $$;

-- The set that counts for a parent which names `file`, or with NULL names none.
CREATE OR REPLACE FUNCTION ingest.pins_in(pins jsonb, file text) RETURNS jsonb LANGUAGE sql IMMUTABLE
RETURN coalesce(nullif(pins -> 'instead' -> file, 'null'), pins);

-- Writes the moves of those commits whose pins, and whose first parent's, this reader has read.
-- Returns the row IDs of those whose rows of git.dependency_changes it has changed.
CREATE OR REPLACE FUNCTION ingest.compare_pins(repository int, shas text[], by_reader text)
RETURNS SETOF bigint LANGUAGE plpgsql
SET search_path = pg_catalog, pg_temp :keep_to_indexes AS $$
DECLARE
    here text COLLATE "C";
    parent text COLLATE "C";
    commit_id bigint;
    old_digest bytea;
    new_digest bytea;
    old_set jsonb;
    new_set jsonb;
    before ingest.pin_moves[];
    after ingest.pin_moves[];
BEGIN
    -- In order, so that two jobs cannot deadlock.
    FOR here IN SELECT unnest(shas) ORDER BY 1 LOOP
        SELECT c.id, c.parents[1] INTO commit_id, parent FROM ingest.commits c WHERE c.sha = here;
        CONTINUE WHEN NOT FOUND;
        SELECT p.digest INTO old_digest FROM ingest.commit_pins p
        WHERE p.repository_id = repository AND p.sha = parent AND p.reader = by_reader;
        CONTINUE WHEN NOT FOUND AND parent IS NOT NULL;
        UPDATE ingest.commit_pins p SET compared_by = by_reader
        WHERE p.repository_id = repository AND p.sha = here AND p.reader = by_reader
          AND p.compared_by IS DISTINCT FROM by_reader
        RETURNING p.digest INTO new_digest;
        CONTINUE WHEN NOT FOUND;
        WITH gone AS (
            DELETE FROM ingest.pin_moves m WHERE m.repository_id = repository AND m.sha = here RETURNING m)
        SELECT array_agg(m ORDER BY (m).position) FILTER (WHERE (m).file IS NULL) INTO before FROM gone;
        after := NULL;
        IF old_digest IS DISTINCT FROM new_digest THEN
            old_set := ingest.pins_at(repository, parent);
            new_set := ingest.pins_at(repository, here);
            WITH written AS (
                INSERT INTO ingest.pin_moves AS m (
                    repository_id, sha, position, path, old_path, url, old_revision, new_revision,
                    source, file)
                SELECT repository, here, row_number() OVER (ORDER BY f.file NULLS FIRST, d.path), d.path,
                       d.old_path, pin ->> 'url', old_revision, new_revision, pin ->> 'source', f.file
                FROM (SELECT NULL UNION ALL SELECT jsonb_object_keys(new_set -> 'instead')) f (file),
                    ingest.pin_differences(
                        ingest.pins_in(old_set, f.file), ingest.pins_in(new_set, f.file)) d,
                    coalesce(d.new_pin, d.old_pin) pin,
                    ingest.revision_of(d.old_pin) old_revision, ingest.revision_of(d.new_pin) new_revision
                WHERE old_revision IS DISTINCT FROM new_revision OR d.path <> d.old_path
                RETURNING m)
            SELECT array_agg(m ORDER BY (m).position) FILTER (WHERE (m).file IS NULL) INTO after
            FROM written;
        END IF;
        IF before IS DISTINCT FROM after THEN
            RETURN NEXT commit_id;
        END IF;
    END LOOP;
END $$;

-- As ingest.pin_moves has it: NULL for no pin, and empty for one that pins no commit.
CREATE OR REPLACE FUNCTION ingest.revision_of(pin jsonb) RETURNS text
LANGUAGE sql IMMUTABLE STRICT RETURN coalesce(pin ->> 'revision', '');

-- Whether these commits may move a gitlink, whose mode 160000 is 57344.
-- A merge, which lists no changes, may.
CREATE OR REPLACE FUNCTION ingest.may_move_gitlinks(shas text[]) RETURNS boolean
LANGUAGE plpgsql STABLE
SET search_path = pg_catalog, pg_temp :keep_to_indexes AS $$
BEGIN
    RETURN EXISTS (
        SELECT FROM ingest.commits c
        WHERE c.sha = ANY (shas COLLATE "C") AND (NOT c.files_known OR EXISTS (
            SELECT FROM ingest.file_changes f
            WHERE f.commit_id = c.id AND (f.old_mode = 57344 OR f.new_mode = 57344))));
END $$;

-- Whether a commit may move a pin, given ingest.pin_paths. A merge, which lists no changes, may.
CREATE OR REPLACE FUNCTION ingest.may_roll(c ingest.commits, watched text) RETURNS boolean
LANGUAGE sql STABLE AS $$
    SELECT watched IS NULL OR NOT c.files_known OR EXISTS (
        SELECT FROM ingest.file_changes f,
            LATERAL (SELECT path FROM ingest.paths WHERE id = f.path_id OFFSET 0) p  -- no scan by path
        WHERE f.commit_id = c.id
          AND (57344 IN (f.old_mode, f.new_mode) OR p.path ~ watched OR f.source_path ~ watched))
$$;

-- With `reader`, only that one's work counts.
CREATE OR REPLACE FUNCTION ingest.moves_known(
    repository int, c ingest.commits, watched text, reader text DEFAULT NULL
) RETURNS boolean LANGUAGE sql STABLE AS $$
    SELECT EXISTS (SELECT FROM ingest.commit_pins p WHERE p.repository_id = repository AND p.sha = c.sha
                     AND p.compared_by = coalesce(moves_known.reader, p.compared_by))
           OR NOT ingest.may_roll(c, watched)
$$;

-- What one commit pins, and then the files that could not be read.
CREATE OR REPLACE FUNCTION ingest.pin_rows(repository int, commit_sha text) RETURNS TABLE (
    path text, url text, revision text, sha text, source text, problem text, followed text,
    is_branch boolean, is_file boolean
) LANGUAGE plpgsql STABLE
SET search_path = pg_catalog, pg_temp :keep_to_indexes AS $$
DECLARE
    pins CONSTANT jsonb := ingest.pins_at(repository, commit_sha);
BEGIN
    IF pins IS NULL THEN
        RAISE no_data_found USING
            MESSAGE = format('the pins of commit %s have not been read', commit_sha),
            HINT = 'Run gitiles-ingest show --deps on it, or ingest its branch or range with --deps.';
    END IF;
    RETURN QUERY
    SELECT p.key, given.url, given.revision, pinned.sha, p.value ->> 'source',
           CASE WHEN branch.is_branch THEN ingest.branch_problem(given.revision)
                WHEN pinned.sha IS NULL THEN coalesce(
                    p.value ->> 'problem',
                    CASE WHEN u.problem IS NOT NULL THEN coalesce(p.value ->> 'unfollowed', u.problem) END, (
                    SELECT d.problem FROM ingest.dependency_problem(repository, given.url, given.revision) d))
           END, u.followed, branch.is_branch, false
    FROM jsonb_each(pins -> 'pins') p
    CROSS JOIN LATERAL (SELECT p.value ->> 'url', p.value ->> 'revision') given (url, revision)
    LEFT JOIN ingest.followed(repository, given.url, '-infinity') u ON true
    CROSS JOIN ingest.pinned(u.repository_id, given.revision) pinned (sha)
    CROSS JOIN LATERAL (
        SELECT pinned.sha IS NULL AND ingest.is_branch(u.repository_id, given.revision)) branch (is_branch)
    ORDER BY p.key COLLATE "C";
    RETURN QUERY
    SELECT coalesce(pins -> 'files' ->> p.key, p.key), NULL, NULL, NULL, p.key, p.value, NULL, false, true
    FROM jsonb_each_text(pins -> 'problems') p ORDER BY 1;
END $$;

CREATE OR REPLACE FUNCTION git.pins(repository text, revision text)
RETURNS TABLE (path text, url text, sha text, source text) LANGUAGE sql STABLE STRICT SECURITY DEFINER
SET search_path = pg_catalog, pg_temp :keep_to_indexes AS $$
    SELECT p.path, p.url, coalesce(p.sha, CASE WHEN NOT p.is_branch THEN p.revision END), p.source
    FROM ingest.repository_id($1) here, ingest.pin_rows(here, ingest.resolve(here, $2)) p
$$;

COMMENT ON FUNCTION git.pins IS
    'What a commit pins. A tag or short ID stands as written until it is resolved. Needs --deps.';

-- A move to another path is a drop and an add, as it is in git.submodule_changes.
CREATE OR REPLACE VIEW git.dependency_changes AS
SELECT r.url AS repository, m.sha, side.path, m.url,
       coalesce(old_tag.sha, was.sha, nullif(side.old_revision, '')) AS old_sha,
       coalesce(new_tag.sha, now_at.sha, nullif(side.new_revision, '')) AS new_sha,
       m.source
FROM ingest.pin_moves m
JOIN ingest.repositories r ON r.id = m.repository_id
CROSS JOIN LATERAL (
    SELECT m.path, CASE WHEN m.path = m.old_path THEN m.old_revision END, m.new_revision
    UNION ALL
    SELECT m.old_path, m.old_revision, NULL WHERE m.path <> m.old_path
) side (path, old_revision, new_revision)
LEFT JOIN ingest.dependency_urls u
    ON u.repository_id = m.repository_id AND u.key = sha256(convert_to(m.url, 'UTF8'))
LEFT JOIN ingest.repositories theirs ON theirs.url = u.followed
LEFT JOIN ingest.pinned_revisions was ON was.repository_id = theirs.id
    AND was.key = sha256(convert_to(side.old_revision, 'UTF8'))
LEFT JOIN ingest.pinned_revisions now_at ON now_at.repository_id = theirs.id
    AND now_at.key = sha256(convert_to(side.new_revision, 'UTF8'))
LEFT JOIN ingest.refs old_tag ON old_tag.repository_id = theirs.id
    AND old_tag.name = regexp_replace(side.old_revision, '^(refs/tags/)?', 'refs/tags/') COLLATE "C"
LEFT JOIN ingest.refs new_tag ON new_tag.repository_id = theirs.id
    AND new_tag.name = regexp_replace(side.new_revision, '^(refs/tags/)?', 'refs/tags/') COLLATE "C"
WHERE m.file IS NULL AND (side.old_revision <> '' OR side.new_revision <> '');

COMMENT ON VIEW git.dependency_changes IS
    'The pins that each commit moved, against its first parent. Needs --deps.';
COMMENT ON COLUMN git.dependency_changes.repository IS 'The URL of the repository that pins.';
COMMENT ON COLUMN git.dependency_changes.sha IS 'The commit''s ID.';
COMMENT ON COLUMN git.dependency_changes.path IS 'The dependency''s path in the checkout.';
COMMENT ON COLUMN git.dependency_changes.url IS
    'Its URL, made absolute, before any mirror; NULL if none is given.';
COMMENT ON COLUMN git.dependency_changes.old_sha IS
    'The commit that it was at; NULL if it is new. A tag stands by its name until it is opened.';
COMMENT ON COLUMN git.dependency_changes.new_sha IS
    'The commit that it is now at, likewise; NULL if it is dropped.';
COMMENT ON COLUMN git.dependency_changes.source IS 'The format that pins it, or rule.';
