-- Walks of the commit graph. No date ever ends one, since clocks are skewed.
-- OFFSET 0 keeps each step an index probe, where a join might read the whole table at every level.

-- Whether a place in ingest.mainline is on the first-parent line.
CREATE OR REPLACE FUNCTION ingest.on_line(place bigint) RETURNS boolean LANGUAGE sql IMMUTABLE
RETURN place & 4294967295 = 0;

-- A place above every other.
CREATE OR REPLACE FUNCTION ingest.highest_place() RETURNS bigint LANGUAGE sql IMMUTABLE
RETURN 9223372036854775807;

-- "+ 0" keeps the planner off the other index, which looks as good while the table is empty.
CREATE OR REPLACE FUNCTION ingest.landing(repository_id int, commit_id bigint)
RETURNS TABLE (place bigint, clock bigint) LANGUAGE sql STABLE AS $$
    SELECT m.place, m.clock FROM ingest.mainline m
    WHERE m.commit_id = landing.commit_id AND m.repository_id + 0 = landing.repository_id
$$;

-- Breadth first from `starts`, never entering `stops`, for `most` rows at most. A commit that is
-- not stored has no `id`. The walk gives, but does not pass, an `edge`: a commit of the
-- repository's mainline at or below `floor`, or with `to_line` any on its first-parent line.
CREATE OR REPLACE FUNCTION ingest.walk(
    starts text[], stops text[], most bigint,
    repository_id int DEFAULT NULL, floor bigint DEFAULT 0, to_line boolean DEFAULT false
) RETURNS TABLE (sha text, id bigint, parents text[], place bigint, clock bigint, edge boolean)
LANGUAGE plpgsql STABLE
SET search_path = pg_catalog, pg_temp :keep_to_indexes AS $$
BEGIN
    RETURN QUERY
    WITH RECURSIVE seen (sha, id, parents, place, clock, edge) AS (
        SELECT NULL::text COLLATE "C", NULL::bigint, starts COLLATE "C",
               NULL::bigint, NULL::bigint, false
        UNION
        SELECT step.sha, c.id, c.parents, m.place,
               coalesce(m.clock, date_part('epoch', c.committed_at)::bigint),
               (m.place <= floor OR to_line AND ingest.on_line(m.place)) IS TRUE
        FROM (SELECT unnest(s.parents) AS sha FROM seen s WHERE NOT s.edge) step
        LEFT JOIN LATERAL (SELECT * FROM ingest.commits c WHERE c.sha = step.sha OFFSET 0) c ON true
        LEFT JOIN LATERAL (SELECT * FROM ingest.landing(repository_id, c.id)
                           WHERE repository_id IS NOT NULL OFFSET 0) m ON true
        WHERE step.sha NOT IN (SELECT unnest(stops))
    )
    SELECT * FROM seen OFFSET 1 LIMIT most;
END $$;

-- The highest place on the first-parent line that `start` reaches, or one that is found within
-- `most` commits, or 0. Side branches can run beside the line for years, as Android's do, so the
-- mainline is entered in stretches from the top, until what is left lies below that place.
CREATE OR REPLACE FUNCTION ingest.line_below(repository int, start text, most bigint) RETURNS bigint
LANGUAGE plpgsql STABLE
SET search_path = pg_catalog, pg_temp :keep_to_indexes AS $$
DECLARE
    line bigint := 0;
    floor bigint := ingest.highest_place();
    stretch bigint := 4;
    unread text[] := ARRAY[start];
    highest_unread bigint;
BEGIN
    LOOP
        SELECT greatest(line, max(w.place) FILTER (WHERE ingest.on_line(w.place))),
               array_agg(w.sha) FILTER (WHERE w.edge), max(w.place) FILTER (WHERE w.edge),
               most - count(*) FILTER (WHERE NOT w.edge)
        INTO line, unread, highest_unread, most
        FROM ingest.walk(unread, '{}', most, repository, floor, to_line => true) w;
        EXIT WHEN coalesce(highest_unread, 0) <= line OR most = 0;
        floor := greatest(line, highest_unread - (stretch << 32));
        stretch := stretch * 2;
    END LOOP;
    RETURN line;
END $$;

-- The other way: `starts` and their descendants, all of them or only by way of `within`.
CREATE OR REPLACE FUNCTION ingest.climb(starts text[], within text[], most bigint) RETURNS SETOF text
LANGUAGE plpgsql STABLE
SET search_path = pg_catalog, pg_temp :keep_to_indexes AS $$
BEGIN
    RETURN QUERY
    WITH RECURSIVE seen (sha) AS (
        SELECT unnest(starts) COLLATE "C"
        UNION
        SELECT c.sha FROM seen s,
            LATERAL (SELECT commit_id FROM ingest.commit_parents WHERE parent = s.sha OFFSET 0) p,
            LATERAL (SELECT sha FROM ingest.commits WHERE id = p.commit_id OFFSET 0) c
        WHERE within IS NULL OR c.sha IN (SELECT unnest(within))
    )
    SELECT * FROM seen LIMIT most;
END $$;

CREATE OR REPLACE FUNCTION ingest.refuse_missing(sha text) RETURNS void LANGUAGE plpgsql STABLE STRICT
SET search_path = pg_catalog, pg_temp :keep_to_indexes AS $$
BEGIN
    RAISE no_data_found USING
        MESSAGE = format('the answer depends on commit %s, which is not stored', sha),
        HINT = 'Ingest the repository with no --since, or the range as REPOSITORY/+log/OLD..NEW.';
END $$;

CREATE OR REPLACE FUNCTION ingest.reach(start text, stops text[], most int)
RETURNS TABLE (sha text, stored boolean) LANGUAGE sql STABLE AS $$
    SELECT w.sha, w.id IS NOT NULL FROM ingest.walk(ARRAY[start], stops, most) w
$$;

-- The same walk, numbered as ingest.mainline is: parents before children, and first parents
-- first, in places above `base`. Edges and missing commits keep the place that they had.
-- A commit's `clock` is the latest committer time among itself and its ancestors, so
-- (clock, place) sorts by date without ever putting a commit below its ancestor.
--
-- With `among`, it reads all of that repository's commits at once, which is quicker than a step
-- for each if most are reached. It then knows no stops or edges, and walks if one is not there.
CREATE OR REPLACE FUNCTION ingest.sorted_walk(
    start text, stops text[], repository_id int, floor bigint, base bigint, among int DEFAULT NULL
) RETURNS TABLE (id bigint, place bigint, clock bigint, edge boolean)
LANGUAGE plpgsql STABLE
SET search_path = pg_catalog, pg_temp :keep_to_indexes
SET enable_hashjoin = on SET work_mem = '64MB'  -- it joins a walk to itself
AS $$
DECLARE
    -- By node, which is a commit's number in the walk.
    ids bigint[];
    places bigint[];
    clocks bigint[];
    edges boolean[];
    entered boolean[];
    first_link int[];  -- and last, where the links of one more node would start
    -- Node by node, each parent's node, or 0 for a stop.
    links int[];
    -- By depth: the path from the start, and the link that each of its nodes is at.
    path int[];
    path_links int[];
    depth int := 1;
    line_depth int := 1;
    node int;
    link int;
    parent int;
    lowest CONSTANT bigint := base;
    start_id bigint := (SELECT c.id FROM ingest.commits c WHERE c.sha = start AND among IS NOT NULL);
BEGIN
    WITH nodes AS MATERIALIZED (
        SELECT w.*, CASE WHEN w.edge THEN '{}' ELSE coalesce(w.parents, '{}') END AS followed
        FROM ingest.walk(ARRAY[start], stops, NULL, repository_id, floor) WITH ORDINALITY w
        WHERE start_id IS NULL
        UNION ALL
        SELECT c.sha, c.id, c.parents, NULL, date_part('epoch', c.committed_at)::bigint, false,
               row_number() OVER (), c.parents
        FROM ingest.commits c
        WHERE start_id IS NOT NULL AND c.id = ANY (start_id || ARRAY(
            SELECT r.commit_id FROM ingest.repository_commits r WHERE r.repository_id = among))
    ), slots AS (
        SELECT s.sha, row_number() OVER () AS link
        FROM (SELECT unnest(n.followed) FROM nodes n) s (sha)
    )
    SELECT array_agg(n.id), array_agg(n.place), array_agg(coalesce(n.clock, 0)),
           array_agg(n.edge), array_agg(n.edge OR n.id IS NULL), 1 || array_agg(n.next_link),
           ARRAY(SELECT coalesce(p.ordinality::int, 0)
                 FROM slots s LEFT JOIN nodes p ON p.sha = s.sha ORDER BY s.link)
    INTO ids, places, clocks, edges, entered, first_link, links
    FROM (SELECT n.id, n.place, n.clock, n.edge,
                 (sum(cardinality(n.followed)) OVER (ROWS UNBOUNDED PRECEDING))::int + 1 AS next_link
          FROM nodes n) n;

    node := CASE WHEN start_id IS NULL THEN 1 ELSE array_position(ids, start_id) END;
    IF NOT entered[node] THEN
        entered[node] := true;
        path[1] := node;
        link := first_link[node];
        LOOP
            parent := links[link];
            IF link = first_link[node + 1] THEN
                IF depth = line_depth THEN
                    base := ((base >> 32) + 1) << 32;
                    line_depth := line_depth - 1;
                ELSE
                    base := base + 1;
                END IF;
                places[node] := base;
                depth := depth - 1;
                EXIT WHEN depth = 0;
                parent := node;
                node := path[depth];
                clocks[node] := greatest(clocks[node], clocks[parent]);
                link := path_links[depth] + 1;
            ELSIF NOT entered[parent] THEN
                IF depth = line_depth AND link = first_link[node] THEN
                    line_depth := line_depth + 1;
                END IF;
                path_links[depth] := link;
                depth := depth + 1;
                path[depth] := parent;
                entered[parent] := true;
                node := parent;
                link := first_link[node];
            ELSIF parent = 0 AND start_id IS NOT NULL THEN
                RETURN QUERY SELECT * FROM ingest.sorted_walk(start, stops, repository_id, floor, lowest);
                RETURN;
            ELSE
                clocks[node] := greatest(clocks[node], clocks[parent]);
                link := link + 1;
            END IF;
        END LOOP;
    END IF;
    RETURN QUERY
    SELECT n.id, n.place, n.clock, n.edge
    FROM (SELECT unnest(ids), unnest(places), unnest(clocks), unnest(edges), unnest(entered))
        n (id, place, clock, edge, reached)
    WHERE n.reached OR start_id IS NULL;
END $$;
