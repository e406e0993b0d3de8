-- The versions of a repository's pins, cut down to what bears on one dependency's commit.

-- The versions of the pins: along the first parents of `tip`, the lowest commit and those that may
-- move a pin. Each has a digest if today's reader has read it.
-- The line `is_cut` where more than `margin` commits in a row are older than `written`, or a little
-- lower if the pins are read there, which may spare a request. Where the whole history is stored,
-- a commit's clock is the latest among its ancestors. The line may end sooner, at one that is `missing`.
-- OFFSET 0 keeps each step an index probe.
CREATE OR REPLACE FUNCTION ingest.pin_versions(
    repository int, tip text, written bigint, margin int,
    OUT shas text[], OUT clocks bigint[], OUT digests bytea[], OUT is_cut boolean, OUT missing text
) LANGUAGE plpgsql STABLE
SET search_path = pg_catalog, pg_temp :keep_to_indexes AS $$
DECLARE
    watched CONSTANT text := ingest.pin_paths(repository);
    todays CONSTANT text := (SELECT r.name FROM ingest.pin_readers r WHERE r.repository_id = repository);
BEGIN
    WITH RECURSIVE line (depth, old, id, sha, parent, clock, digest) AS (
        SELECT 0, 0, NULL::bigint, NULL::text COLLATE "C", tip COLLATE "C", NULL::bigint, NULL::bytea
        UNION ALL
        SELECT l.depth + 1, CASE WHEN c.clock < written THEN l.old + 1 ELSE 0 END, c.*
        FROM line l, LATERAL (
            SELECT c.id, c.sha, c.parents[1],
                   coalesce((SELECT m.clock FROM ingest.landing(repository, c.id) m),
                            date_part('epoch', c.committed_at)::bigint) AS clock,
                   (SELECT p.digest FROM ingest.commit_pins p
                    WHERE p.repository_id = repository AND p.sha = c.sha AND p.reader = todays)
            FROM ingest.commits c WHERE c.sha = l.parent OFFSET 0) c
        WHERE l.old <= margin + 200
    ), bottom AS (
        SELECT * FROM line l, (SELECT depth, old FROM line ORDER BY depth DESC LIMIT 1) e (deepest, run)
        WHERE l.depth >= deepest - greatest(run - margin - 1, 0)
        ORDER BY l.digest IS NULL, l.depth LIMIT 1
    ), steps AS (
        SELECT depth, id, sha, digest, coalesce(max(clock) OVER up, 0) AS clock,
               row_number() OVER up = 1 OR digest <> lag(digest) OVER up AS differs
        FROM line WHERE depth BETWEEN 1 AND (SELECT depth FROM bottom)
        WINDOW up AS (ORDER BY depth DESC)
    ), files AS (  -- as ingest.may_roll, but with each path matched once, and not at every change
        SELECT path_id FROM (
            SELECT DISTINCT f.path_id
            FROM steps l, LATERAL (SELECT path_id FROM ingest.file_changes WHERE commit_id = l.id OFFSET 0) f
            WHERE l.differs IS NULL OFFSET 0) f
        WHERE (SELECT path FROM ingest.paths WHERE id = f.path_id) ~ watched
    )
    SELECT array_agg(l.sha ORDER BY l.depth DESC), array_agg(l.clock ORDER BY l.depth DESC),
           array_agg(l.digest ORDER BY l.depth DESC), (SELECT parent IS NOT NULL FROM bottom),
           (SELECT parent FROM bottom WHERE old <= margin)
    INTO shas, clocks, digests, is_cut, missing
    FROM steps l
    WHERE coalesce(l.differs, watched IS NULL OR NOT (SELECT files_known FROM ingest.commits WHERE id = l.id) OR (
        SELECT true FROM ingest.file_changes f WHERE f.commit_id = l.id AND (
            57344 IN (f.old_mode, f.new_mode) OR f.path_id = ANY (ARRAY(TABLE files)) OR f.source_path ~ watched)
        LIMIT 1));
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
