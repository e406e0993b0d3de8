-- The commits between a dependency's pins, and which roll brought each in or took it out.
-- Lists of commits have children before parents.

-- As git rev-list old..new; NULL if what is stored cannot tell.
CREATE OR REPLACE FUNCTION ingest.pin_range(repository int, old text, new text) RETURNS text[]
LANGUAGE plpgsql STABLE
SET search_path = pg_catalog, pg_temp :keep_to_indexes AS $$
DECLARE
    ids CONSTANT bigint[] := CASE WHEN old = new THEN '{}'
                                  WHEN old <> new THEN (ingest.between(repository, old, new)).ids END;
BEGIN
    RETURN CASE WHEN ids IS NOT NULL THEN ARRAY(
        SELECT (SELECT c.sha FROM ingest.commits c WHERE c.id = member.id)
        FROM unnest(ids) member (id)) END;
END $$;

-- `members` in order, given that `tip` reaches them all, and only by way of each other.
CREATE OR REPLACE FUNCTION ingest.in_log_order(tip text, members text[]) RETURNS text[]
LANGUAGE plpgsql STABLE
SET search_path = pg_catalog, pg_temp :keep_to_indexes AS $$
DECLARE
    boundary CONSTANT text[] := ARRAY(
        SELECT unnest(c.parents) FROM ingest.commits c WHERE c.sha = ANY (members COLLATE "C")
        EXCEPT SELECT unnest(members));
BEGIN
    RETURN ARRAY(
        SELECT (SELECT c.sha FROM ingest.commits c WHERE c.id = w.id)
        FROM ingest.sorted_walk(tip, boundary, NULL, 0, 0) w
        WHERE members <> '{}' ORDER BY w.clock DESC, w.place DESC);
END $$;

-- What a dependency gained and lost from the first of `pins` to the last; NULLs if that is not
-- known. The pins between them help where each roll was opened by itself, as a watch does: the
-- graph alone cannot place a branch that forked below all that is stored.
CREATE OR REPLACE FUNCTION ingest.pin_span(
    repository int, pins text[], OUT added text[], OUT removed text[]
) LANGUAGE plpgsql STABLE
SET search_path = pg_catalog, pg_temp :keep_to_indexes AS $$
DECLARE
    last CONSTANT int := cardinality(pins);
    step record;
    gains text[] := '{}';
    losses text[] := '{}';
BEGIN
    added := ingest.pin_range(repository, pins[1], pins[last]);
    IF EXISTS (SELECT FROM ingest.commits c
               WHERE c.sha = ANY (added COLLATE "C") AND pins[1] = ANY (c.parents)) THEN
        removed := '{}';
    ELSIF added IS NOT NULL THEN
        removed := ingest.pin_range(repository, pins[last], pins[1]);
    END IF;
    IF removed IS NOT NULL THEN
        RETURN;
    END IF;
    added := NULL;
    IF last < 3 THEN
        RETURN;
    END IF;
    FOR place IN 2 .. last LOOP
        step := ingest.pin_span(repository, pins[place - 1 : place]);
        IF step.added IS NULL THEN
            RETURN;
        END IF;
        gains := gains || step.added;
        losses := losses || step.removed;
    END LOOP;
    added := ingest.in_log_order(
        pins[last], ARRAY(SELECT unnest(gains) EXCEPT ALL SELECT unnest(losses)));
    removed := ingest.in_log_order(
        pins[1], ARRAY(SELECT unnest(losses) EXCEPT ALL SELECT unnest(gains)));
END $$;

-- For each of `members`, the first place at which a pin has it, or else lacks it; 0 for none.
-- Pin number places[i] is known to reach seeds[i], and so it reaches that commit's ancestors.
CREATE OR REPLACE FUNCTION ingest.first_pin(
    members text[], pins int, seeds text[], places int[], has boolean
) RETURNS int[] LANGUAGE plpgsql STABLE
SET search_path = pg_catalog, pg_temp :keep_to_indexes AS $$
DECLARE
    numbers CONSTANT jsonb := (
        SELECT jsonb_object_agg(m.sha, m.number) FROM unnest(members) WITH ORDINALITY m (sha, number));
    reached varbit[] := array_fill(repeat('0', pins)::varbit, ARRAY[cardinality(members)]);
    firsts int[] := '{}';
    other int;
BEGIN
    FOR seed IN 1 .. cardinality(seeds) LOOP
        other := numbers ->> seeds[seed];
        CONTINUE WHEN other IS NULL;
        reached[other] := set_bit(reached[other], places[seed] - 1, 1);
    END LOOP;
    FOR number IN 1 .. cardinality(members) LOOP
        firsts[number] := position(has::int::bit IN reached[number]);
        FOR other IN
            SELECT numbers ->> parent FROM ingest.commits c, unnest(c.parents) parent
            WHERE c.sha = members[number] COLLATE "C" AND numbers ? parent
        LOOP
            reached[other] := reached[other] | reached[number];
        END LOOP;
    END LOOP;
    RETURN firsts;
END $$;

-- The last roll that brought in each of `added`, and that took out each of `removed`. `rolls`
-- are newest first, each from olds[i] to news[i]. Going back stops at a pin that cannot be
-- placed, such as one that only a fork has: that is the `unplaced`, and older rolls get no credit.
CREATE OR REPLACE FUNCTION ingest.rolled_by(
    repository int, old text, new text, added text[], removed text[],
    rolls text[], olds text[], news text[],
    OUT added_by text[], OUT removed_by text[], OUT unplaced text
) LANGUAGE plpgsql STABLE
SET search_path = pg_catalog, pg_temp :keep_to_indexes AS $$
DECLARE
    pin text := new;
    known int := 0;
    seeds text[] := '{}';
    places int[] := '{}';
    reached text[];
    span record;
BEGIN
    FOR place IN 1 .. cardinality(rolls) LOOP
        -- A version that could not be read leaves a gap.
        EXIT WHEN ingest.pinned(repository, news[place]) IS DISTINCT FROM pin OR olds[place] = '';
        pin := ingest.pinned(repository, olds[place]);
        IF olds[place] IS NULL THEN
            reached := '{}';
        ELSIF pin = old OR pin = new OR pin = ANY (added) OR pin = ANY (removed) THEN
            reached := ARRAY[pin];
        ELSE
            span := ingest.pin_span(
                repository, old || ingest.pins_in_turn(repository, news[place + 1 :]) || pin);
            IF span.added IS NULL THEN
                unplaced := olds[place];
                EXIT;
            END IF;
            reached := span.added || ARRAY(SELECT unnest(removed) EXCEPT SELECT unnest(span.removed));
        END IF;
        seeds := seeds || reached;
        places := places || array_fill(place, ARRAY[cardinality(reached)]);
        known := place;
        EXIT WHEN pin = old OR pin IS NULL AND removed = '{}';
    END LOOP;
    added_by := ARRAY(
        SELECT rolls[place] FROM unnest(ingest.first_pin(added, known, seeds, places, false)) place);
    removed_by := ARRAY(
        SELECT rolls[place] FROM unnest(ingest.first_pin(removed, known, seeds, places, true)) place);
END $$;

-- The commits of revisions that are given newest first: oldest first, and only the known ones.
CREATE OR REPLACE FUNCTION ingest.pins_in_turn(repository int, revisions text[]) RETURNS text[]
LANGUAGE sql STABLE AS $$
    SELECT array_remove(ARRAY(
        SELECT ingest.pinned(repository, r.revision)
        FROM unnest(revisions) WITH ORDINALITY r (revision, place) ORDER BY r.place DESC), NULL)
$$;

-- The moves along the first parents of `tip`, while they are among `members`, for each dependency
-- by its path at the tip. Newest first, and across changes of path. `named` is as for ingest.pins_in.
CREATE OR REPLACE FUNCTION ingest.rolls_by_path(repository int, tip text, members text[], named text)
RETURNS jsonb LANGUAGE plpgsql STABLE
SET search_path = pg_catalog, pg_temp :keep_to_indexes
SET enable_hashjoin = on  -- it joins the moves to their paths
AS $$
DECLARE
    watched CONSTANT text := ingest.pin_paths(repository);
BEGIN
    RETURN (
        WITH RECURSIVE line (sha, number) AS (
            SELECT tip COLLATE "C", 1 WHERE tip = ANY (members)
            UNION ALL
            SELECT c.parents[1], line.number + 1
            FROM line, LATERAL (
                SELECT c.parents FROM ingest.commits c
                WHERE c.sha = line.sha AND ingest.moves_known(repository, c, watched) OFFSET 0) c
            WHERE c.parents[1] IN (SELECT unnest(members))
        ), moves AS (
            -- OFFSET 0, here and above, prevents a hash join with the whole table.
            SELECT line.number, m.* FROM line, LATERAL (
                SELECT * FROM ingest.pin_moves m
                WHERE m.repository_id = repository AND m.sha = line.sha
                  AND m.file IS NOT DISTINCT FROM named OFFSET 0) m
        ), renames AS (
            SELECT number, path, old_path FROM moves WHERE path <> old_path
            UNION ALL  -- dropped at one path, and later added at another
            SELECT number, path, former FROM (
                SELECT *, lead(path) OVER (PARTITION BY url ORDER BY number) AS former,
                       lead(new_revision IS NULL) OVER (PARTITION BY url ORDER BY number) AS dropped
                FROM moves WHERE old_revision IS NULL OR new_revision IS NULL) m
            WHERE old_revision IS NULL AND dropped AND former <> path
        ), renames_by_path AS (  -- to look up, since a join would read them all for each path
            SELECT jsonb_object_agg(path, renames) AS listed
            FROM (SELECT path, jsonb_agg(r) AS renames FROM renames r GROUP BY path) each_one
        ), stays (dependency, path, after) AS (
            SELECT DISTINCT path, path, 0 FROM moves
            UNION ALL
            SELECT s.dependency, r.old_path, r.number FROM stays s, LATERAL (
                SELECT * FROM jsonb_to_recordset((SELECT listed FROM renames_by_path) -> s.path)
                    AS r (number int, old_path text)
                WHERE r.number > s.after ORDER BY r.number LIMIT 1) r
        ), spans AS (
            SELECT *, lead(after) OVER (PARTITION BY dependency ORDER BY after) AS until FROM stays
        )
        SELECT jsonb_object_agg(dependency, rolls) FROM (
            SELECT s.dependency, jsonb_build_object(
                       'rolls', array_agg(m.sha ORDER BY m.number),
                       'olds', array_agg(m.old_revision ORDER BY m.number),
                       'news', array_agg(m.new_revision ORDER BY m.number)) AS rolls
            FROM spans s JOIN moves m ON m.path = s.path
            WHERE m.number > s.after AND (m.number > s.until) IS NOT TRUE
              AND m.old_revision IS DISTINCT FROM m.new_revision
            GROUP BY s.dependency) each_one);
END $$;

-- All of the above for one dependency. `history` is its entry in ingest.rolls_by_path.
CREATE OR REPLACE FUNCTION ingest.opened_dependency(
    repository int, old_revision text, new_revision text, history jsonb,
    OUT old_sha text, OUT new_sha text, OUT added text[], OUT removed text[],
    OUT added_by text[], OUT removed_by text[], OUT unplaced text
) LANGUAGE plpgsql STABLE
SET search_path = pg_catalog, pg_temp :keep_to_indexes AS $$
DECLARE
    rolls CONSTANT text[] := ARRAY(SELECT jsonb_array_elements_text(history -> 'rolls'));
    olds CONSTANT text[] := ARRAY(SELECT jsonb_array_elements_text(history -> 'olds'));
    news CONSTANT text[] := ARRAY(SELECT jsonb_array_elements_text(history -> 'news'));
BEGIN
    old_sha := ingest.pinned(repository, old_revision);
    new_sha := ingest.pinned(repository, new_revision);
    SELECT * INTO added, removed FROM ingest.pin_span(
        repository, old_sha || ingest.pins_in_turn(repository, news[2:]) || new_sha);
    IF added || removed <> '{}' THEN
        SELECT * INTO added_by, removed_by, unplaced
        FROM ingest.rolled_by(repository, old_sha, new_sha, added, removed, rolls, olds, news);
    END IF;
END $$;
