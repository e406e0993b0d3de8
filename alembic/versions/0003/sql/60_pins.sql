-- What commits pin, and how two commits' pins differ. worker/formats/pins/records.py has the JSON.
-- A `scope` is 'all', or 'gitlinks' for only what `git submodule` would check out.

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

-- The commit that a pin's revision means; NULL if it is a name that has not been resolved.
CREATE OR REPLACE FUNCTION ingest.pinned(repository_id int, revision text) RETURNS text
LANGUAGE sql STABLE AS $$
    SELECT CASE WHEN length(revision) = 40 AND NOT revision ^@ 'refs/' THEN revision ELSE (
        SELECT r.sha FROM ingest.pinned_revisions r
        WHERE r.repository_id = pinned.repository_id AND r.key = ingest.pin_key(revision)) END
$$;

-- Where a URL in a repository's pins was followed to, or why not. No row if it has not been looked
-- at `since`.
CREATE OR REPLACE FUNCTION ingest.followed(parent_id int, url text, since timestamptz)
RETURNS TABLE (followed text, repository_id int, problem text) LANGUAGE sql STABLE AS $$
    SELECT u.followed, (SELECT r.id FROM ingest.repositories r WHERE r.url = u.followed), u.problem
    FROM ingest.dependency_urls u
    WHERE u.repository_id = parent_id AND u.key = ingest.pin_key($2) AND u.seen_at >= since
$$;

-- A dependency is known by its path and URL, or else by its URL, or else by its path. A side's
-- pin is NULL where it is absent. One that pins nothing is always given, since it may have moved.
CREATE OR REPLACE FUNCTION ingest.pin_differences(old_set jsonb, new_set jsonb, scope text)
RETURNS TABLE (path text, old_path text, old_pin jsonb, new_pin jsonb) LANGUAGE plpgsql STABLE
SET search_path = pg_catalog, pg_temp
SET jit = off SET plan_cache_mode = force_generic_plan SET max_parallel_workers_per_gather = 0
SET enable_seqscan = off SET enable_bitmapscan = off SET enable_indexscan = on
SET enable_hashjoin = off SET enable_mergejoin = off SET enable_nestloop = on
SET enable_material = off SET enable_memoize = off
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
        WHERE scope = 'all' OR pin.value ? 'submodule'
    ), by_both AS (
        SELECT *, count(*) OVER (PARTITION BY at, url) = 2 AS stays FROM sides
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
               ELSE a.at <> b.at OR (a.pin -> 'revision' = b.pin -> 'revision') IS NOT TRUE END;
END $$;

-- Writes the moves of those commits whose pins, and whose first parent's, have been read.
-- Returns the row IDs of those that have any.
CREATE OR REPLACE FUNCTION ingest.compare_pins(repository int, shas text[]) RETURNS SETOF bigint
LANGUAGE plpgsql
SET search_path = pg_catalog, pg_temp
SET jit = off SET plan_cache_mode = force_generic_plan SET max_parallel_workers_per_gather = 0
SET enable_seqscan = off SET enable_bitmapscan = off SET enable_indexscan = on
SET enable_hashjoin = off SET enable_mergejoin = off SET enable_nestloop = on
SET enable_material = off SET enable_memoize = off AS $$
DECLARE
    here text COLLATE "C";
    parent text COLLATE "C";
    commit_id bigint;
    old_digest bytea;
    new_digest bytea;
BEGIN
    -- In order, so that two jobs cannot deadlock.
    FOR here IN SELECT unnest(shas) ORDER BY 1 LOOP
        SELECT c.id, c.parents[1] INTO commit_id, parent FROM ingest.commits c WHERE c.sha = here;
        CONTINUE WHEN NOT FOUND;
        SELECT p.digest INTO old_digest FROM ingest.commit_pins p
        WHERE p.repository_id = repository AND p.sha = parent;
        CONTINUE WHEN NOT FOUND AND parent IS NOT NULL;
        UPDATE ingest.commit_pins p SET compared = true
        WHERE p.repository_id = repository AND p.sha = here AND NOT p.compared
        RETURNING p.digest INTO new_digest;
        CONTINUE WHEN NOT FOUND OR old_digest = new_digest;
        INSERT INTO ingest.pin_moves
            (repository_id, sha, position, path, old_path, url, old_revision, new_revision, source)
        SELECT repository, here, row_number() OVER (ORDER BY d.path), d.path, d.old_path,
               pin ->> 'url', old_revision, new_revision, pin ->> 'source'
        FROM ingest.pin_differences(
                 ingest.pins_at(repository, parent), ingest.pins_at(repository, here), 'all') d,
            coalesce(d.new_pin, d.old_pin) pin,
            ingest.revision_of(d.old_pin) old_revision, ingest.revision_of(d.new_pin) new_revision
        WHERE old_revision IS DISTINCT FROM new_revision OR d.path <> d.old_path;
        IF FOUND THEN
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
SET search_path = pg_catalog, pg_temp
SET jit = off SET plan_cache_mode = force_generic_plan SET max_parallel_workers_per_gather = 0
SET enable_seqscan = off SET enable_bitmapscan = off SET enable_indexscan = on
SET enable_hashjoin = off SET enable_mergejoin = off SET enable_nestloop = on
SET enable_material = off SET enable_memoize = off AS $$
BEGIN
    RETURN EXISTS (
        SELECT FROM ingest.commits c
        WHERE c.sha = ANY (shas COLLATE "C") AND (NOT c.files_known OR EXISTS (
            SELECT FROM ingest.file_changes f
            WHERE f.commit_id = c.id AND (f.old_mode = 57344 OR f.new_mode = 57344))));
END $$;

-- Whether a commit may move a pin. A merge, which lists no changes, may.
CREATE OR REPLACE FUNCTION ingest.may_roll(c ingest.commits, has_manifest boolean) RETURNS boolean
LANGUAGE sql STABLE AS $$
    SELECT NOT c.files_known OR EXISTS (
        SELECT FROM ingest.file_changes f,
            LATERAL (SELECT path FROM ingest.paths WHERE id = f.path_id OFFSET 0) p  -- no scan by path
        WHERE f.commit_id = c.id AND (
            57344 IN (f.old_mode, f.new_mode) OR has_manifest AND p.path LIKE '%.xml'
            OR ARRAY[p.path, f.source_path] && '{.gitmodules,DEPS,default.xml}'))
$$;

CREATE OR REPLACE FUNCTION ingest.has_manifest(repository int, sha text) RETURNS boolean
LANGUAGE sql STABLE
RETURN coalesce(ingest.pins_at(repository, sha) @? '$.pins.*.source ? (@ == "manifest")', false);

CREATE OR REPLACE FUNCTION ingest.moves_known(repository int, c ingest.commits, has_manifest boolean)
RETURNS boolean LANGUAGE sql STABLE AS $$
    SELECT EXISTS (SELECT FROM ingest.commit_pins p
                   WHERE p.repository_id = repository AND p.sha = c.sha AND p.compared)
           OR NOT ingest.may_roll(c, has_manifest)
$$;

-- A move to another path is a drop and an add, as it is in git.submodule_changes.
CREATE OR REPLACE VIEW git.dependency_changes AS
SELECT r.url AS repository, m.sha, side.path, m.url,
       coalesce(was.sha, nullif(side.old_revision, '')) AS old_sha,
       coalesce(now_at.sha, nullif(side.new_revision, '')) AS new_sha,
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
WHERE side.old_revision <> '' OR side.new_revision <> '';

COMMENT ON VIEW git.dependency_changes IS
    'The pins that each commit moved, against its first parent. Needs --deps.';
COMMENT ON COLUMN git.dependency_changes.repository IS 'The URL of the repository that pins.';
COMMENT ON COLUMN git.dependency_changes.sha IS 'The commit''s ID.';
COMMENT ON COLUMN git.dependency_changes.path IS 'The dependency''s path in the checkout.';
COMMENT ON COLUMN git.dependency_changes.url IS
    'Its URL, made absolute, before any mirror; NULL if .gitmodules has none.';
COMMENT ON COLUMN git.dependency_changes.old_sha IS
    'The commit that it was at; NULL if it is new. A tag stands by its name until it is opened.';
COMMENT ON COLUMN git.dependency_changes.new_sha IS
    'The commit that it is now at, likewise; NULL if it is dropped.';
COMMENT ON COLUMN git.dependency_changes.source IS 'gitlink, DEPS or manifest.';

REVOKE ALL ON ALL FUNCTIONS IN SCHEMA ingest FROM PUBLIC;
