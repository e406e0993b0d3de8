-- What ties two commits of one repository. Only each commit's own facts are stored, and ties are
-- worked out when asked for, so they cannot depend on the order in which commits arrived.
-- docs/reference/stories.md states the rules.
--
-- Each `OFFSET 0` keeps a look-up on its own index, where the planner might start from the other
-- table and read all of it.

-- A subject, less what release branches put before it.
CREATE OR REPLACE FUNCTION ingest.bare_title(subject text) RETURNS text LANGUAGE sql IMMUTABLE
RETURN regexp_replace(subject, '^(\s*(\[[^]]*\]:?|M[0-9]+(-LT[SC])?:|(UPSTREAM|BACKPORT|FROM[A-Z]+):'
                               '|(DO NOT MERGE( ANYWHERE)?|RESTRICT AUTOMERGE)[ :-]*))+\s*', '');

-- Whether a subject says that it takes a change out: Revert "Revert "X"" does not.
CREATE OR REPLACE FUNCTION ingest.says_revert(subject text) RETURNS boolean LANGUAGE sql IMMUTABLE
RETURN regexp_count(subject, '\mrevert(\^[13579])?(:? \\*"| of )', 1, 'i') % 2 = 1;

CREATE OR REPLACE FUNCTION ingest.has_title(subject text, title text) RETURNS boolean
LANGUAGE sql IMMUTABLE
RETURN subject = title OR right(title, 3) = '...' AND subject ^@ left(title, -3);

-- The versions of files that a commit brings (+1) and takes away (-1).
CREATE OR REPLACE FUNCTION ingest.versions(commit_id bigint)
RETURNS TABLE (path text, blob bytea, mode int, sign int) LANGUAGE sql STABLE AS $$
    SELECT v.* FROM ingest.file_changes f,
        LATERAL (SELECT p.path FROM ingest.paths p WHERE p.id = f.path_id OFFSET 0) p,
        LATERAL (VALUES (p.path, f.new_id, f.new_mode, 1),
                        (coalesce(f.source_path, p.path), f.old_id, f.old_mode, -1)
        ) v (path, blob, mode, sign)
    WHERE f.commit_id = versions.commit_id AND v.blob IS NOT NULL
      AND NOT (f.change = 'copy' AND v.sign < 0)
$$;

CREATE OR REPLACE FUNCTION ingest.blob_number(blob bytea) RETURNS bigint LANGUAGE sql IMMUTABLE
RETURN coalesce(((get_byte(blob, 0)::bigint * 256 + get_byte(blob, 1)) * 256 + get_byte(blob, 2)) * 256
                + get_byte(blob, 3), 0);

-- The checksums of a change and of its inverse add up to 0. NULL if it has no files.
CREATE OR REPLACE FUNCTION ingest.checksum(commit_id bigint) RETURNS TABLE (checksum bigint)
LANGUAGE sql STABLE AS $$
    SELECT sum(ingest.blob_number(f.new_id)
               - CASE WHEN f.change = 'copy' THEN 0 ELSE ingest.blob_number(f.old_id) END)::bigint
    FROM ingest.file_changes f WHERE f.commit_id = checksum.commit_id
$$;

CREATE OR REPLACE FUNCTION ingest.paths_of(commit_id bigint) RETURNS text[] LANGUAGE sql STABLE AS $$
    SELECT array_agg(DISTINCT v.path) FROM ingest.versions(commit_id) v
$$;

CREATE OR REPLACE FUNCTION ingest.share_a_path(one bigint, other bigint) RETURNS boolean
LANGUAGE plpgsql STABLE COST 10000
SET search_path = pg_catalog, pg_temp :keep_to_indexes AS $$
BEGIN
    RETURN EXISTS (SELECT v.path FROM ingest.versions(one) v
                   INTERSECT SELECT v.path FROM ingest.versions(other) v);
END $$;

-- Whether a link between these two can be believed. A mistyped number, or a squash's list of its
-- branch's messages, names a commit with neither a path nor a title in common.
CREATE OR REPLACE FUNCTION ingest.may_be_linked(one bigint, other bigint) RETURNS boolean
LANGUAGE plpgsql STABLE COST 10000
SET search_path = pg_catalog, pg_temp :keep_to_indexes AS $$
BEGIN
    -- Only a title's start, since Gerrit cuts one that it quotes. Most links need no more.
    IF (SELECT strpos(a.subject, left(b.subject, 40)) > 0
            OR strpos(a.subject, left(ingest.bare_title(b.subject), 40)) > 0
            OR strpos(b.subject, left(ingest.bare_title(a.subject), 40)) > 0
        FROM ingest.commits a, ingest.commits b WHERE a.id = one AND b.id = other) THEN
        RETURN true;
    END IF;
    RETURN NOT EXISTS (SELECT FROM ingest.file_changes f WHERE f.commit_id = one)
        OR NOT EXISTS (SELECT FROM ingest.file_changes f WHERE f.commit_id = other)
        OR ingest.share_a_path(one, other);
END $$;

-- The commits that a merge brought, and that its revert therefore undoes.
CREATE OR REPLACE FUNCTION ingest.undone_with(repository int, merge text, revert bigint)
RETURNS TABLE (id bigint, sha text) LANGUAGE plpgsql STABLE
SET search_path = pg_catalog, pg_temp :keep_to_indexes AS $$
DECLARE
    brought CONSTANT bigint[] := (
        SELECT (ingest.between(repository, c.parents[1], merge)).ids FROM ingest.commits c
        WHERE c.sha = merge COLLATE "C" AND cardinality(c.parents) > 1);
BEGIN
    -- So many are a whole branch's, and would make one story of everything on it.
    RETURN QUERY
    SELECT c.id, c.sha::text COLLATE "default" FROM ingest.commits c
    WHERE cardinality(brought) <= 200 AND c.id = ANY (brought) AND ingest.share_a_path(c.id, revert);
END $$;

-- The reverts that may have undone a commit of this time along with its merge.
CREATE OR REPLACE FUNCTION ingest.merge_reverts(repository int, since timestamptz)
RETURNS TABLE (commit_id bigint) LANGUAGE sql STABLE AS $$
    SELECT n.commit_id FROM ingest.commit_names n,
        LATERAL (SELECT c.committed_at FROM ingest.commits c WHERE c.id = n.commit_id OFFSET 0) c
    WHERE n.name = 'reverts a merge' AND ingest.holds(repository, n.commit_id)
      AND (c.committed_at < since - interval '30 days') IS NOT TRUE  -- clocks may be skewed
$$;

-- The commits whose changes are the exact inverse of this one's, found through one of its files.
CREATE OR REPLACE FUNCTION ingest.inverses(revert bigint) RETURNS bigint[] LANGUAGE plpgsql STABLE
SET search_path = pg_catalog, pg_temp :keep_to_indexes AS $$
DECLARE
    file record;
BEGIN
    SELECT * INTO file FROM ingest.versions(revert) v ORDER BY v.sign, length(v.path) DESC LIMIT 1;
    RETURN ARRAY(
        SELECT DISTINCT f.commit_id FROM ingest.paths p, LATERAL (
            SELECT f.commit_id FROM ingest.file_changes f
            WHERE f.path_id = p.id AND CASE WHEN file.sign < 0 THEN f.new_id = file.blob
                                            ELSE f.old_id = file.blob END OFFSET 0) f
        WHERE p.path = file.path AND NOT EXISTS (
            SELECT FROM (SELECT * FROM ingest.versions(revert)
                         UNION ALL SELECT * FROM ingest.versions(f.commit_id)) v
            GROUP BY v.path, v.blob, v.mode HAVING sum(v.sign) <> 0));
END $$;

-- Of these commits, the ancestor of `sha` that no other one follows.
CREATE OR REPLACE FUNCTION ingest.nearest(repository int, sha text, candidates bigint[])
RETURNS text LANGUAGE plpgsql STABLE
SET search_path = pg_catalog, pg_temp :keep_to_indexes AS $$
DECLARE
    candidate text;
    best text;
BEGIN
    FOR candidate IN
        SELECT c.sha FROM ingest.commits c
        WHERE c.id = ANY (candidates) AND c.sha <> nearest.sha AND ingest.holds(repository, c.id)
        ORDER BY c.committed_at DESC, c.sha
    LOOP
        CONTINUE WHEN best IS NOT NULL AND (ingest.ancestry(best, candidate)).verdict IS NOT TRUE;
        IF (ingest.ancestry(candidate, sha)).verdict THEN
            best := candidate;
        END IF;
    END LOOP;
    RETURN best;
END $$;

CREATE OR REPLACE FUNCTION ingest.titled(title text) RETURNS SETOF bigint LANGUAGE sql STABLE AS $$
    SELECT c.id FROM ingest.commits c,
        LATERAL (SELECT left(regexp_replace(title, '\.\.\.$', ''), 40) COLLATE "C") t (start)
    WHERE left(c.subject COLLATE "C", 40) BETWEEN t.start AND CASE WHEN right(title, 3) = '...'
              THEN t.start || chr(1114111) ELSE t.start END
      AND ingest.has_title(c.subject, title) AND cardinality(c.parents) < 2
$$;

-- The stored commit that one of ingest.commit_names' names means in the message of `sha`.
CREATE OR REPLACE FUNCTION ingest.named(repository int, sha text, name text) RETURNS text
LANGUAGE plpgsql STABLE
SET search_path = pg_catalog, pg_temp :keep_to_indexes AS $$
DECLARE
    prefix CONSTANT text COLLATE "C" := substr(name, 4);
    ids bigint[];
BEGIN
    IF name ^@ 'id:' THEN
        RETURN (SELECT min(c.sha) FROM ingest.commits c
                WHERE c.sha BETWEEN prefix AND prefix || 'g' AND ingest.holds(repository, c.id)
                HAVING count(*) = 1);
    END IF;
    ids := ARRAY(SELECT n.commit_id FROM ingest.commit_names n
                 WHERE n.name = named.name COLLATE "C" AND n.kind = 'own'
                   AND ingest.holds(repository, n.commit_id));
    -- One review may have landed twice, and a copy may have kept its footers.
    RETURN coalesce(CASE WHEN cardinality(ids) > 1 THEN ingest.nearest(repository, sha, ids) END,
                    (SELECT c.sha FROM ingest.commits c WHERE c.id = ANY (ids) AND c.sha <> named.sha
                     ORDER BY c.committed_at, c.sha LIMIT 1));
END $$;

-- Commits whose messages may name this one. `ingest.targets` has the last word.
CREATE OR REPLACE FUNCTION ingest.referrers(id bigint, sha text)
RETURNS TABLE (commit_id bigint) LANGUAGE sql STABLE AS $$
    SELECT l.commit_id FROM ingest.commit_links l WHERE l.target_sha = referrers.sha COLLATE "C"
    UNION ALL
    SELECT n.commit_id FROM ingest.commit_names n
    WHERE n.name BETWEEN ('id:' || left(referrers.sha, 7) COLLATE "C")
                     AND 'id:' || referrers.sha COLLATE "C"
      AND referrers.sha ^@ substr(n.name, 4)
    UNION ALL
    SELECT n.commit_id FROM ingest.commit_names own, LATERAL (
        SELECT * FROM ingest.commit_names n WHERE n.name = own.name AND n.kind <> 'own' OFFSET 0) n
    WHERE own.commit_id = referrers.id AND own.kind = 'own'
$$;

-- Commits whose subjects quote this one, as `Revert "…"` does.
CREATE OR REPLACE FUNCTION ingest.quoting(subject text) RETURNS TABLE (commit_id bigint)
LANGUAGE sql STABLE AS $$
    SELECT n.commit_id FROM ingest.commit_names n
    WHERE n.name BETWEEN ('title:' || left(quoting.subject, 40) COLLATE "C")
                     AND 'title:' || left(quoting.subject, 40) || CASE
                         WHEN length(quoting.subject) >= 40 THEN chr(1114111) ELSE '' END
      AND ingest.has_title(quoting.subject, substr(n.name, 7))
$$;

-- Both kinds, and the reverts whose files may be its inverse.
CREATE OR REPLACE FUNCTION ingest.followers(id bigint, sha text, subject text)
RETURNS TABLE (commit_id bigint) LANGUAGE sql STABLE AS $$
    SELECT * FROM ingest.referrers(id, sha) UNION ALL SELECT * FROM ingest.quoting(subject)
    UNION ALL
    SELECT r.commit_id FROM ingest.revert_checksums r
    WHERE r.checksum = (SELECT -checksum FROM ingest.checksum(followers.id))
$$;

-- What a commit reverts, relands or was picked from. A target that is not `stored` is a full ID.
CREATE OR REPLACE FUNCTION ingest.targets(repository int, id bigint)
RETURNS TABLE (target text, kind text, evidence text, stored boolean) LANGUAGE plpgsql STABLE
SET search_path = pg_catalog, pg_temp :keep_to_indexes AS $$
DECLARE
    own CONSTANT text COLLATE "C" := (SELECT c.sha FROM ingest.commits c WHERE c.id = targets.id);
    link record;
    stored_kinds text[] := '{}';
    by_id text[] := '{}';
    absent text[] := '{}';
    absent_kinds text[] := '{}';
    names_one boolean := false;  -- that is not stored, in any form
    stood_in boolean := false;  -- a name has led to the commit that an absent ID meant
    subject CONSTANT text := (SELECT c.subject FROM ingest.commits c WHERE c.id = targets.id);
BEGIN
    evidence := 'message';
    stored := true;
    FOR link IN
        SELECT l.kind, l.target_sha, (
                   SELECT c.id FROM ingest.commits c
                   WHERE c.sha = l.target_sha AND ingest.holds(repository, c.id)) AS held
        FROM ingest.commit_links l WHERE l.commit_id = targets.id ORDER BY l.position
    LOOP
        target := link.target_sha;
        kind := link.kind;
        IF link.held IS NOT NULL THEN
            by_id := by_id || target;
            CONTINUE WHEN NOT ingest.may_be_linked(targets.id, link.held);
            stored_kinds := stored_kinds || kind;
            RETURN NEXT;
            IF kind = 'revert' AND EXISTS (
                SELECT FROM ingest.commit_names n
                WHERE n.commit_id = targets.id AND n.name || '' = 'reverts a merge') THEN
                RETURN QUERY SELECT u.sha, 'revert', 'message', true
                             FROM ingest.undone_with(repository, link.target_sha, targets.id) u;
            END IF;
        ELSE
            absent := absent || target;
            absent_kinds := absent_kinds || kind;
            names_one := names_one OR kind <> 'cherry-pick';
        END IF;
    END LOOP;

    FOR link IN
        SELECT n.kind, n.name FROM ingest.commit_names n
        WHERE n.commit_id = targets.id AND n.kind <> 'own' ORDER BY n.name ^@ 'title:', n.position
    LOOP
        kind := link.kind;
        IF NOT link.name ^@ 'title:' THEN
            CONTINUE WHEN EXISTS (
                SELECT FROM ingest.commits c, LATERAL (
                    SELECT n.name FROM ingest.commit_names n
                    WHERE n.commit_id = c.id AND n.kind = 'own' OFFSET 0) n
                WHERE c.sha = ANY (by_id) AND n.name = link.name);
            target := ingest.named(repository, own, link.name);
            target := (SELECT c.sha FROM ingest.commits c
                       WHERE c.sha = target COLLATE "C" AND ingest.may_be_linked(targets.id, c.id));
            names_one := names_one OR target IS NULL AND kind <> 'cherry-pick';
        ELSIF stored_kinds && '{revert,reland}'
           OR (SELECT cardinality(c.parents) > 1 FROM ingest.commits c WHERE c.id = targets.id) THEN
            EXIT;
        ELSIF kind = 'revert' THEN
            evidence := 'files';
            target := ingest.nearest(repository, own, ingest.inverses(targets.id));
            IF target IS NULL AND (names_one OR link.name ~* '\mrevert(\^\d+)? "') THEN
                evidence := 'subject';
                target := ingest.nearest(repository, own, ARRAY(
                    SELECT t FROM ingest.titled(substr(link.name, 7)) t
                    WHERE ingest.share_a_path(t, targets.id)));
            END IF;
        ELSE
            evidence := 'subject';
            target := ingest.nearest(repository, own, ARRAY(
                SELECT t FROM ingest.titled(substr(link.name, 7)) t
                WHERE ingest.is_reverted(repository, t)));
        END IF;
        IF target IS NOT NULL THEN
            stored_kinds := stored_kinds || kind;
            stood_in := true;
            RETURN NEXT;
        END IF;
    END LOOP;

    IF stored_kinds = '{}' AND EXISTS (SELECT FROM ingest.quoting(subject)) THEN
        RETURN QUERY SELECT again, 'reland', 'subject', true
                     FROM ingest.landed_before(repository, targets.id) again WHERE again IS NOT NULL;
    END IF;

    -- A pick of a pick lists both, so only the first absent original counts.
    RETURN QUERY
    SELECT a.sha, a.kind, 'message', false
    FROM unnest(absent, absent_kinds) WITH ORDINALITY a (sha, kind, place)
    WHERE CASE WHEN a.kind <> 'cherry-pick' THEN NOT stood_in
               ELSE a.kind <> ALL (stored_kinds) AND a.place = array_position(absent_kinds, a.kind) END;
END $$;

-- The commits with this title, unless they are so many that it is a habit, such as "Update DEPS".
CREATE OR REPLACE FUNCTION ingest.namesakes(repository int, title text) RETURNS bigint[]
LANGUAGE plpgsql STABLE
SET search_path = pg_catalog, pg_temp :keep_to_indexes AS $$
DECLARE
    ids CONSTANT bigint[] :=
        ARRAY(SELECT t FROM ingest.titled(title) t WHERE ingest.holds(repository, t) LIMIT 31);
BEGIN
    RETURN CASE WHEN cardinality(ids) <= 30 THEN ids ELSE '{}' END;
END $$;

-- The commit that this one lands again with no word of it: the last with its title and a path in
-- common, if a `Revert "…"` of that title came between the two.
CREATE OR REPLACE FUNCTION ingest.landed_before(repository int, id bigint) RETURNS text
LANGUAGE plpgsql STABLE
SET search_path = pg_catalog, pg_temp :keep_to_indexes AS $$
DECLARE
    own record;
    earlier text;
BEGIN
    SELECT c.sha, c.subject INTO own FROM ingest.commits c WHERE c.id = landed_before.id;
    earlier := ingest.nearest(repository, own.sha, ARRAY(
        SELECT t FROM unnest(ingest.namesakes(repository, own.subject)) t
        WHERE ingest.share_a_path(t, landed_before.id)));
    RETURN (
        SELECT earlier FROM ingest.quoting(own.subject) q,
            LATERAL (SELECT * FROM ingest.commits c WHERE c.id = q.commit_id OFFSET 0) c
        WHERE CASE WHEN earlier IS NULL OR c.sha = own.sha OR NOT ingest.holds(repository, c.id)
                        OR NOT EXISTS (SELECT FROM ingest.revert_checksums r WHERE r.commit_id = c.id)
                        OR (ingest.ancestry(c.sha, own.sha)).verdict IS NOT TRUE THEN false
                   ELSE EXISTS (SELECT FROM ingest.targets(repository, c.id) t
                                WHERE t.target = earlier AND t.kind = 'revert') END
        LIMIT 1);
END $$;

CREATE OR REPLACE FUNCTION ingest.is_reverted(repository int, id bigint) RETURNS boolean
LANGUAGE plpgsql STABLE COST 10000
SET search_path = pg_catalog, pg_temp :keep_to_indexes AS $$
DECLARE
    it record;
    referrer bigint;
BEGIN
    SELECT c.sha, c.subject INTO it FROM ingest.commits c WHERE c.id = is_reverted.id;
    FOR referrer IN
        SELECT DISTINCT r.commit_id FROM ingest.followers(is_reverted.id, it.sha, it.subject) r
        WHERE ingest.holds(repository, r.commit_id)
    LOOP
        -- || '' keeps to the referrer's own links, where the other index has every link to it.
        IF EXISTS (SELECT FROM ingest.commit_links l WHERE l.commit_id = referrer
                   AND l.kind = 'revert' AND l.target_sha || '' = it.sha)
           AND ingest.may_be_linked(referrer, is_reverted.id) THEN
            RETURN true;
        END IF;
        -- A `Reland "…"` would ask this same question again.
        CONTINUE WHEN EXISTS (SELECT FROM ingest.commit_names n WHERE n.commit_id = referrer
                              AND n.kind = 'reland' AND n.name ^@ 'title:');
        IF EXISTS (SELECT FROM ingest.targets(repository, referrer) t
                   WHERE t.target = it.sha AND t.kind = 'revert') THEN
            RETURN true;
        END IF;
    END LOOP;
    RETURN false;
END $$;

-- The repository's other commits with its Change-Id, or with its author and author time. What more
-- than 200 commits share was stamped on them by a tool, and tells nothing.
CREATE OR REPLACE FUNCTION ingest.lookalikes(
    repository int, id bigint, author_email text, authored_at timestamptz
) RETURNS TABLE (commit_id bigint, evidence text, keys text[]) LANGUAGE sql STABLE AS $$
    SELECT other.commit_id, 'change-id', ARRAY[own.key, other.key]
    FROM (SELECT * FROM ingest.trailers t WHERE t.commit_id = lookalikes.id OFFSET 0) own, LATERAL (
        SELECT *, count(*) OVER () FROM (
            SELECT * FROM (SELECT * FROM ingest.trailers t WHERE t.value = own.value OFFSET 0) t
            WHERE t.key IN ('change-id', 'merged-in') AND t.commit_id <> lookalikes.id
              AND ingest.holds(repository, t.commit_id) LIMIT 200) t) other
    WHERE own.key IN ('change-id', 'merged-in') AND own.value ^@ 'I' AND other.count < 200
    UNION ALL
    SELECT other.id, 'author', NULL FROM (
        SELECT c.id, count(*) OVER () FROM (
            SELECT c.id FROM (SELECT c.id, c.author_email FROM ingest.commits c
                              WHERE c.authored_at = lookalikes.authored_at OFFSET 0) c
            WHERE c.author_email = lookalikes.author_email AND c.id <> lookalikes.id
              AND ingest.holds(repository, c.id) LIMIT 200) c) other
    WHERE other.count < 200
$$;

-- The commits that are the same change as this one, though no message says so.
CREATE OR REPLACE FUNCTION ingest.copies(repository int, id bigint)
RETURNS TABLE (sha text, evidence text) LANGUAGE plpgsql STABLE
SET search_path = pg_catalog, pg_temp :keep_to_indexes AS $$
BEGIN
    RETURN QUERY
    SELECT other.sha::text COLLATE "default", max(l.evidence)
    FROM ingest.commits own,
        ingest.lookalikes(repository, own.id, own.author_email, own.authored_at) l,
        LATERAL (SELECT * FROM ingest.commits c WHERE c.id = l.commit_id OFFSET 0) other
    WHERE own.id = copies.id AND cardinality(own.parents) < 2 AND cardinality(other.parents) < 2
      AND NOT ingest.is_review_note(other.id)
      AND CASE WHEN l.evidence = 'author'
               THEN ingest.bare_title(own.subject) = ingest.bare_title(other.subject)
                    AND ingest.share_a_path(own.id, other.id)
               WHEN ingest.says_revert(own.subject) <> ingest.says_revert(other.subject) THEN false
               WHEN 'change-id' = ALL (l.keys) THEN true
               -- Android also puts a Merged-In on unrelated changes, to keep them from being merged.
               ELSE 'change-id' = ANY (l.keys)
                    AND (ingest.bare_title(own.subject) = ingest.bare_title(other.subject)
                         OR own.author_email = other.author_email
                         OR ingest.paths_of(own.id) = ingest.paths_of(other.id)) END
    GROUP BY other.sha;
END $$;

-- Leaves most commits out, at a small part of the cost of `ingest.ties`.
CREATE OR REPLACE FUNCTION ingest.may_be_tied(repository int, ids bigint[]) RETURNS text[]
LANGUAGE plpgsql STABLE
SET search_path = pg_catalog, pg_temp :keep_to_indexes AS $$
DECLARE
    since timestamptz;
BEGIN
    IF EXISTS (SELECT FROM ingest.commit_names n WHERE n.name = 'reverts a merge') THEN
        since := (SELECT min(c.committed_at) FROM ingest.commits c WHERE c.id = ANY (ids));
    END IF;
    RETURN ARRAY(
        SELECT u.sha FROM ingest.merge_reverts(repository, since) r, LATERAL (
                SELECT l.target_sha FROM ingest.commit_links l
                WHERE l.commit_id = r.commit_id AND l.kind = 'revert' OFFSET 0) l,
            ingest.undone_with(repository, l.target_sha, r.commit_id) u
        WHERE u.id = ANY (ids)
    ) || ARRAY(
        SELECT c.sha::text COLLATE "default" FROM unnest(ids) member (id),
            LATERAL (SELECT * FROM ingest.commits c WHERE c.id = member.id OFFSET 0) c,
            LATERAL (SELECT FROM ingest.commit_links l WHERE l.commit_id = c.id
                     UNION ALL
                     SELECT FROM ingest.commit_names n WHERE n.commit_id = c.id AND n.kind <> 'own'
                     UNION ALL
                     SELECT FROM ingest.followers(c.id, c.sha, c.subject)
                     UNION ALL
                     SELECT FROM ingest.lookalikes(repository, c.id, c.author_email, c.authored_at)
                     LIMIT 1) tie);
END $$;

-- One step of the search for ties: a commit's own, and where to look `next`. That is a commit, or
-- a `title:` or `checksum:`, which many commits may share and which is so looked up only once.
CREATE OR REPLACE FUNCTION ingest.ties_at(repository int, here text)
RETURNS TABLE (next text, source text, target text, kind text, evidence text)
LANGUAGE plpgsql STABLE ROWS 10  -- or each caller would set up hash tables for millions
SET search_path = pg_catalog, pg_temp :keep_to_indexes AS $$
DECLARE
    it record;
    others bigint[];
    namesakes bigint[];
BEGIN
    IF here ^@ 'title:' THEN
        others := ARRAY(SELECT * FROM ingest.quoting(substr(here, 7)));
        namesakes := CASE WHEN others <> '{}' THEN ingest.namesakes(repository, substr(here, 7)) END;
    ELSIF here ^@ 'checksum:' THEN
        others := ARRAY(SELECT r.commit_id FROM ingest.revert_checksums r
                        WHERE r.checksum = -substr(here, 10)::bigint);
    ELSE
        SELECT c.id, c.subject, c.committed_at INTO it FROM ingest.commits c
        WHERE c.sha = here COLLATE "C" AND ingest.holds(repository, c.id);
        IF it.id IS NULL THEN
            others := ARRAY(SELECT * FROM ingest.referrers(NULL, here));
        ELSIF ingest.is_review_note(it.id) THEN
            RETURN;
        ELSE
            others := ARRAY(SELECT * FROM ingest.referrers(it.id, here)) || ARRAY(
                SELECT r.commit_id FROM ingest.merge_reverts(repository, it.committed_at) r
                WHERE NOT EXISTS (SELECT FROM ingest.landing(repository, it.id) m
                                  WHERE ingest.on_line(m.place))
                  AND ingest.share_a_path(r.commit_id, it.id));
        END IF;
        RETURN QUERY
        SELECT step.* FROM (
            SELECT t.target, t.kind, t.evidence, t.kind = 'cherry-pick' AND NOT t.stored
            FROM ingest.targets(repository, it.id) t
            UNION ALL
            SELECT c.sha, 'copy', c.evidence, false FROM ingest.copies(repository, it.id) c
        ) t (sha, kind, evidence, absent), LATERAL (
            SELECT t.sha, NULL, NULL, NULL, NULL
            UNION ALL SELECT NULL, here, t.sha, t.kind, t.evidence WHERE NOT t.absent
            UNION ALL SELECT NULL, here, t.sha, 'copy', t.evidence WHERE t.absent
            UNION ALL SELECT NULL, t.sha, here, 'copy', t.evidence WHERE t.absent) step
        WHERE it.id IS NOT NULL
        UNION ALL
        -- A name holds 200 characters of a title, and three dots.
        SELECT unnest(ARRAY['title:' || left(it.subject, 204), 'checksum:' || s.checksum]),
               NULL, NULL, NULL, NULL
        FROM ingest.checksum(it.id) s;
    END IF;
    -- A revert that names a stored commit by its ID is tied by neither its title nor its files.
    RETURN QUERY
    SELECT c.sha::text COLLATE "default", NULL, NULL, NULL, NULL FROM ingest.commits c
    WHERE c.id = ANY (others || namesakes) AND ingest.holds(repository, c.id)
      AND (here NOT LIKE '%:%' OR NOT EXISTS (
        SELECT FROM ingest.commit_links l,
            LATERAL (SELECT t.id FROM ingest.commits t WHERE t.sha = l.target_sha OFFSET 0) t
        WHERE l.commit_id = c.id AND l.kind <> 'cherry-pick' AND ingest.holds(repository, t.id)
          AND ingest.may_be_linked(c.id, t.id)));
END $$;

-- Every tie that can be reached from these commits, and maybe a few that lie near. A `copy` has no
-- direction, and is given both ways. A pick of a commit that is not stored is one too, since that
-- cannot be shown as the original.
CREATE OR REPLACE FUNCTION ingest.ties(repository int, starts text[])
RETURNS TABLE (source text, target text, kind text, evidence text) LANGUAGE sql STABLE AS $$
    WITH RECURSIVE seen (next, source, target, kind, evidence) AS (
        SELECT unnest(starts) COLLATE "default", NULL::text, NULL::text, NULL::text, NULL::text
        UNION
        SELECT step.* FROM (SELECT next FROM seen WHERE next IS NOT NULL) s,
            ingest.ties_at(repository, s.next) step
    )
    SELECT source, target, kind, evidence FROM seen WHERE kind IS NOT NULL
$$;
