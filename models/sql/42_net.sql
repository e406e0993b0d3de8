-- What a range does to the stories of its commits. A `place` counts from 1 through OLD..NEW
-- (`added`) and then through NEW..OLD.

-- The stories of the commits at the `shown` places, a row each, with parents before children. Each
-- member has a side: 'new' or 'old' with its place, or 'both' in the history that the ends share.
-- `shared` is the old end's ingest.history, or NULL to walk it if it is needed.
CREATE OR REPLACE FUNCTION ingest.range_stories(
    repository int, old text, added bigint[], removed bigint[], shown int[], shared jsonb
) RETURNS TABLE (shas text[], applies boolean[], sides text[], places int[])
LANGUAGE plpgsql STABLE
SET search_path = pg_catalog, pg_temp :keep_to_indexes AS $$
DECLARE
    listed CONSTANT bigint[] := added || removed;
    ids CONSTANT bigint[] := ARRAY(SELECT listed[place] FROM unnest(shown) place);
    -- Ties keep to one repository, and a mirror may hold what this one was never asked for.
    holder CONSTANT int := (
        SELECT m.repository_id FROM ingest.repository_commits m WHERE m.commit_id = ANY (ids)
        GROUP BY 1 ORDER BY count(*) DESC, m.repository_id <> repository, 1 LIMIT 1);
    tied text[];
BEGIN
    IF holder <> repository THEN
        repository := holder;
        shared := NULL;
    END IF;
    tied := ingest.may_be_tied(repository, ids);
    RETURN QUERY
    WITH history AS MATERIALIZED (
        SELECT coalesce(shared, to_jsonb(ingest.history(repository, old, whole => false))) AS of_old
    ), member AS MATERIALIZED (
        SELECT m.*, l.place AS listed_at, count(l.place) OVER (PARTITION BY m.root) AS in_range
        FROM ingest.stories(repository, tied) m
        -- A full join can only be hashed, where a left one might loop over the range for each.
        FULL JOIN unnest(listed) WITH ORDINALITY l (id, place) ON l.id = m.id
        WHERE coalesce(m.id, 0) > 0
    )
    SELECT array_agg(m.sha), array_agg(m.applies), array_agg(m.side), array_agg(m.listed_at::int)
    FROM (SELECT m.*, CASE WHEN m.listed_at <= cardinality(added) THEN 'new'
                           WHEN m.listed_at IS NOT NULL THEN 'old' ELSE 'both' END AS side
          FROM member m, LATERAL (SELECT CASE WHEN m.listed_at IS NULL THEN coalesce(
              ((TABLE history) -> 'rest' -> m.id::text -> 1)::bigint,
              (SELECT l.place FROM ingest.landing(repository, m.id) l
               WHERE l.place <= ((TABLE history) -> 'floor')::bigint)) END OFFSET 0) below (place)
          WHERE m.in_range > 0 AND coalesce(m.listed_at, below.place) IS NOT NULL
          ORDER BY m.root, m.listed_at DESC, below.place) m
    GROUP BY m.root;
END $$;

-- For one such story: the revert in effect at the new end, and the place of the commit that makes
-- the two ends differ. An end with no member has the change if the other side begins by undoing it.
CREATE OR REPLACE FUNCTION ingest.story_outcome(
    shas text[], applies boolean[], sides text[], places int[], OUT revert text, OUT net int
) LANGUAGE plpgsql STABLE
SET search_path = pg_catalog, pg_temp :keep_to_indexes AS $$
DECLARE
    size CONSTANT int := cardinality(shas);
    disputed CONSTANT boolean := true = ANY (applies) AND false = ANY (applies);
    nobody CONSTANT varbit := repeat('0', size);
    below varbit[];
    at_old varbit := nobody;
    at_new varbit := nobody;
    old_member int;
    new_member int;
    old_has boolean;
    new_has boolean;
BEGIN
    FOR n IN 1 .. size LOOP
        below[n] := set_bit(nobody, n - 1, 1);
        at_old := set_bit(at_old, n - 1, (sides[n] <> 'new')::int);
        at_new := set_bit(at_new, n - 1, (sides[n] <> 'old')::int);
        CONTINUE WHEN NOT disputed;
        -- From the nearest down, so that along one line of history a single walk settles all.
        FOR other IN REVERSE n - 1 .. 1 LOOP
            EXIT WHEN below[n] = CASE sides[n] WHEN 'new' THEN at_new ELSE at_old END;
            CONTINUE WHEN get_bit(below[n], other - 1) = 1 OR sides[other] NOT IN ('both', sides[n]);
            IF (ingest.ancestry(shas[other], shas[n])).verdict THEN
                below[n] := below[n] | below[other];
            END IF;
        END LOOP;
    END LOOP;
    old_member := ingest.decider(at_old, below, applies);
    new_member := ingest.decider(at_new, below, applies);
    old_has := coalesce(applies[old_member], NOT applies[1]);
    new_has := coalesce(applies[new_member], NOT applies[1]);
    revert := CASE WHEN NOT new_has THEN shas[new_member] END;
    IF old_has <> new_has THEN
        net := places[CASE WHEN sides[new_member] = 'new' THEN new_member ELSE old_member END];
    END IF;
END $$;

-- The commits at the `shown` places. Only their stories are worked out, which is most of a log's
-- cost. If NEW..OLD (`dropped`) is not known, give NULL, and `net` is NULL too.
CREATE OR REPLACE FUNCTION ingest.log_rows(
    repository int, old text, added bigint[], dropped bigint[], shown int[], shared jsonb DEFAULT NULL
) RETURNS TABLE (place int, id bigint, sha text, reverted_by text, net boolean)
LANGUAGE plpgsql STABLE
SET search_path = pg_catalog, pg_temp :keep_to_indexes AS $$
DECLARE
    listed CONSTANT bigint[] := added || dropped;
    -- By place. A commit in no story is a change of its own.
    in_story boolean[] := array_fill(false, ARRAY[cardinality(listed)]);
    nets boolean[] := in_story;
    reverts text[] := array_fill(NULL::text, ARRAY[cardinality(listed)]);
    -- What the old end's files have shown that it has, though no story says so.
    ported CONSTANT jsonb := coalesce((
        SELECT jsonb_object_agg(v.change, true) FROM ingest.verdicts v
        WHERE (v.repository_id, v.tip) = (repository, old COLLATE "C") AND v.status = 'has'), '{}');
    story record;
BEGIN
    FOR story IN
        SELECT * FROM ingest.range_stories(repository, old, added, dropped, shown, shared) s,
            ingest.story_outcome(s.shas, s.applies, s.sides, s.places)
    LOOP
        FOR n IN 1 .. cardinality(story.places) LOOP
            CONTINUE WHEN story.places[n] IS NULL;
            in_story[story.places[n]] := true;
            IF story.applies[n] AND story.revert IS NOT NULL THEN
                reverts[story.places[n]] := story.revert;
            END IF;
        END LOOP;
        IF story.net IS NOT NULL THEN
            nets[story.net] := true;
        END IF;
    END LOOP;
    FOREACH place IN ARRAY shown LOOP
        id := listed[place];
        SELECT c.sha INTO sha FROM ingest.commits c WHERE c.id = log_rows.id;
        reverted_by := reverts[place];
        net := CASE WHEN dropped IS NOT NULL THEN (nets[place] OR NOT in_story[place])
                                                  AND NOT ported ? sha END;
        RETURN NEXT;
    END LOOP;
END $$;

-- NEW..OLD, given OLD..NEW; NULL if it is not stored.
CREATE OR REPLACE FUNCTION ingest.left_behind(repository int, old text, new text, added bigint[])
RETURNS bigint[] LANGUAGE plpgsql STABLE
SET search_path = pg_catalog, pg_temp :keep_to_indexes AS $$
BEGIN
    -- + 0 looks up the few children of `old`, where the other index takes a probe for each commit.
    IF old = new OR EXISTS (SELECT FROM ingest.commit_parents p
                            WHERE p.parent = old COLLATE "C" AND p.commit_id + 0 = ANY (added)) THEN
        RETURN '{}';
    END IF;
    RETURN (ingest.between(repository, new, old)).ids;
END $$;
