-- What a range does to the stories of its commits. A `place` counts from 1 through OLD..NEW
-- (`added`) and then through NEW..OLD.

-- The stories of the commits at the `shown` places, a row each. Each member has a side: 'new' or
-- 'old' with its place, or 'both' in the history that the two ends share.
CREATE OR REPLACE FUNCTION ingest.range_stories(
    repository int, old text, added bigint[], removed bigint[], shown int[]
) RETURNS TABLE (shas text[], applies boolean[], sides text[], places int[])
LANGUAGE plpgsql STABLE
SET search_path = pg_catalog, pg_temp :keep_to_indexes AS $$
DECLARE
    listed CONSTANT bigint[] := added || removed;
    places_by_id CONSTANT jsonb :=
        (SELECT jsonb_object_agg(l.id, l.place) FROM unnest(listed) WITH ORDINALITY l (id, place));
    seen boolean[] := array_fill(false, ARRAY[cardinality(listed)]);
    start record;
    member int;
    story record;
    floor bigint;
    below_old jsonb;
BEGIN
    FOR start IN SELECT * FROM ingest.may_be_tied(repository, listed, shown) LOOP
        CONTINUE WHEN seen[start.place];
        FOR story IN
            SELECT array_agg(m.sha) AS shas, array_agg(m.id) AS ids, array_agg(m.applies) AS applies,
                   array_agg((places_by_id -> m.id::text)::int) AS places
            FROM ingest.stories(repository, start.sha) m WHERE m.id IS NOT NULL GROUP BY m.root
        LOOP
            CONTINUE WHEN array_remove(story.places, NULL) = '{}';
            FOREACH member IN ARRAY array_remove(story.places, NULL) LOOP
                seen[member] := true;
            END LOOP;
            IF floor IS NULL AND array_position(story.places, NULL) IS NOT NULL THEN
                SELECT coalesce(max(w.place) FILTER (WHERE w.edge), 0),
                       jsonb_object_agg(w.sha, true) FILTER (WHERE NOT w.edge)
                INTO floor, below_old
                FROM ingest.walk(ARRAY[old], '{}', NULL, repository, to_line => true) w;
            END IF;
            RETURN QUERY
            SELECT array_agg(m.sha), array_agg(m.applies), array_agg(m.side), array_agg(m.place)
            FROM (SELECT m.*, CASE WHEN m.place <= cardinality(added) THEN 'new'
                                   WHEN m.place IS NOT NULL THEN 'old' ELSE 'both' END AS side
                  FROM unnest(story.shas, story.ids, story.applies, story.places)
                      m (sha, id, applies, place)
                  WHERE m.place IS NOT NULL OR below_old ? m.sha
                     OR (SELECT l.place FROM ingest.landing(repository, m.id) l) <= floor
                  ORDER BY m.place DESC) m;
        END LOOP;
    END LOOP;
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
    below varbit[];
    at_old varbit := repeat('0', size);
    at_new varbit := at_old;
    old_member int;
    new_member int;
    old_has boolean;
    new_has boolean;
BEGIN
    FOR n IN 1 .. size LOOP
        below[n] := ingest.member_bit(n, size);
        at_old := set_bit(at_old, n - 1, (sides[n] <> 'new')::int);
        at_new := set_bit(at_new, n - 1, (sides[n] <> 'old')::int);
        CONTINUE WHEN NOT disputed;
        FOR other IN 1 .. size LOOP
            CONTINUE WHEN other = n OR sides[other] <> 'both' AND (sides[other] <> sides[n] OR other > n);
            IF (ingest.ancestry(shas[other], shas[n])).verdict THEN
                below[n] := set_bit(below[n], other - 1, 1);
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
    repository int, old text, added bigint[], dropped bigint[], shown int[]
) RETURNS TABLE (place int, id bigint, sha text, reverted_by text, net boolean)
LANGUAGE plpgsql STABLE
SET search_path = pg_catalog, pg_temp :keep_to_indexes AS $$
DECLARE
    listed CONSTANT bigint[] := added || dropped;
    -- By place. A commit in no story is a change of its own.
    in_story boolean[] := array_fill(false, ARRAY[cardinality(listed)]);
    nets boolean[] := in_story;
    reverts text[] := array_fill(NULL::text, ARRAY[cardinality(listed)]);
    story record;
BEGIN
    FOR story IN
        SELECT * FROM ingest.range_stories(repository, old, added, dropped, shown) s,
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
        net := CASE WHEN dropped IS NOT NULL THEN nets[place] OR NOT in_story[place] END;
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
