-- Stories: a change with its picks, reverts and relands.
-- Each OFFSET 0 keeps a probe for each member, where a join might read all commits.

CREATE OR REPLACE FUNCTION ingest.strength(evidence text) RETURNS int LANGUAGE sql IMMUTABLE
RETURN array_position('{subject,files,author,change-id,message}'::text[], evidence);

-- The members of every story that is tied to these commits' own, each story under its `root`.
--
-- Commits join in rounds, so that ties can form no circle: one with targets once all of them have
-- joined, and one with none once a copy of it has. When none can, the oldest becomes a root.
-- A commit is in the stories of its targets only, and so never makes two stories one.
CREATE OR REPLACE FUNCTION ingest.stories(repository int, starts text[])
RETURNS TABLE (root text, sha text, id bigint, applies boolean, role text, of_sha text,
               evidence text, place int)
LANGUAGE plpgsql STABLE
SET search_path = pg_catalog, pg_temp :keep_to_indexes
SET enable_hashjoin = on  -- it joins arrays, which have no index
AS $$
DECLARE
    -- By node, the likeliest root first.
    shas text[];
    ids bigint[];
    times timestamptz[];
    has_targets boolean[];
    rounds int[];  -- 0 until it has joined
    awaited int[];  -- how many more of its targets must join before it does
    first_tie int[];
    last_tie int[];
    first_member int[];
    last_member int[];
    first_incoming int[];
    -- By tie, in the order of their sources. Those with one target are chained.
    sources int[];
    targets int[];
    kinds text[];
    evidences text[];
    next_incoming int[];
    -- By member.
    roots int[] := '{}';
    nodes int[] := '{}';
    effects boolean[] := '{}';
    ties int[] := '{}';  -- 0 for a root
    round int := 0;
    joining int[] := '{}';
    joined int[];
    next_root int := 1;
    node int;
    incoming int;
    member record;
BEGIN
    WITH tie AS MATERIALIZED (
        SELECT * FROM ingest.ties(repository, starts)
    ), aiming AS MATERIALIZED (
        SELECT t.source FROM tie t WHERE t.kind <> 'copy'
    ), node AS MATERIALIZED (
        SELECT n.sha, c.id, c.committed_at, n.sha IN (TABLE aiming) AS has_targets,
               row_number() OVER (ORDER BY
                   n.sha IN (TABLE aiming),
                   coalesce(ingest.says_revert(c.subject), n.sha IN (
                       SELECT t.target FROM tie t WHERE t.kind = 'copy' AND t.source IN (TABLE aiming))),
                   c.id IS NULL,
                   n.sha IN (SELECT t.source FROM tie t WHERE t.kind = 'copy' AND t.evidence = 'message'),
                   c.committed_at, n.sha COLLATE "C")::int AS number
        FROM (SELECT unnest(starts) COLLATE "default" UNION SELECT t.source FROM tie t
              UNION SELECT t.target FROM tie t) n (sha)
        LEFT JOIN LATERAL (SELECT c.id, c.subject, c.committed_at FROM ingest.commits c
                           WHERE c.sha = n.sha AND ingest.holds(repository, c.id) OFFSET 0) c ON true
    )
    SELECT * INTO shas, ids, times, has_targets, sources, targets, kinds, evidences
    FROM (SELECT array_agg(n.sha ORDER BY n.number), array_agg(n.id ORDER BY n.number),
                 array_agg(n.committed_at ORDER BY n.number),
                 array_agg(n.has_targets ORDER BY n.number) FROM node n) n,
         (SELECT array_agg(t.source), array_agg(t.target), array_agg(t.kind), array_agg(t.evidence)
          FROM (SELECT s.number AS source, d.number AS target, t.kind, t.evidence
                FROM tie t JOIN node s ON s.sha = t.source JOIN node d ON d.sha = t.target
                ORDER BY 1) t) t;
    rounds := array_fill(0, ARRAY[coalesce(cardinality(shas), 0)]);
    awaited := ARRAY(SELECT (NOT aims)::int FROM unnest(has_targets) aims);
    first_tie := array_fill(NULL::int, ARRAY[cardinality(rounds)]);
    last_tie := first_tie;
    first_member := first_tie;
    last_member := first_tie;
    first_incoming := first_tie;
    FOR tie IN 1 .. coalesce(cardinality(sources), 0) LOOP
        node := sources[tie];
        first_tie[node] := least(first_tie[node], tie);
        last_tie[node] := tie;
        awaited[node] := awaited[node] + (kinds[tie] <> 'copy')::int;
        next_incoming[tie] := first_incoming[targets[tie]];
        first_incoming[targets[tie]] := tie;
    END LOOP;

    LOOP
        WHILE rounds[next_root] > 0 LOOP
            next_root := next_root + 1;
        END LOOP;
        EXIT WHEN next_root > cardinality(rounds);
        round := round + 1;
        joined := CASE WHEN joining = '{}' THEN ARRAY[next_root] ELSE joining END;
        FOREACH node IN ARRAY joined LOOP
            first_member[node] := cardinality(nodes) + 1;
            -- Of several targets in one story the latest counts: a pick of a revert names both
            -- the revert and what that reverts. Of several copies, the best proven and earliest.
            FOR member IN
                SELECT node AS root, true AS effect, 0 AS tie WHERE joining = '{}'
                UNION ALL
                (SELECT DISTINCT ON (roots[m]) roots[m], effects[m] <> (kinds[t] = 'revert'), t
                 FROM (SELECT t, rank() OVER (ORDER BY ingest.strength(evidences[t]) DESC,
                                                       rounds[targets[t]], targets[t])
                       FROM generate_series(first_tie[node], last_tie[node]) t
                       WHERE rounds[targets[t]] > 0 AND has_targets[node] = (kinds[t] <> 'copy')) t,
                     generate_series(first_member[targets[t]], last_member[targets[t]]) m
                 WHERE joining <> '{}' AND (kinds[t] <> 'copy' OR rank = 1)
                 ORDER BY roots[m], rounds[targets[t]] DESC, kinds[t] DESC, rank)
            LOOP
                roots := roots || member.root;
                nodes := nodes || node;
                effects := effects || member.effect;
                ties := ties || member.tie;
            END LOOP;
            last_member[node] := cardinality(nodes);
        END LOOP;
        joining := '{}';
        FOREACH node IN ARRAY joined LOOP
            rounds[node] := round;
            awaited[node] := 0;
            incoming := first_incoming[node];
            WHILE incoming IS NOT NULL LOOP
                IF has_targets[sources[incoming]] = (kinds[incoming] <> 'copy') THEN
                    awaited[sources[incoming]] := awaited[sources[incoming]] - 1;
                    IF awaited[sources[incoming]] = 0 THEN
                        joining := joining || sources[incoming];
                    END IF;
                END IF;
                incoming := next_incoming[incoming];
            END LOOP;
        END LOOP;
    END LOOP;

    RETURN QUERY
    SELECT shas[m.root], shas[m.node], ids[m.node], m.effect,
           CASE WHEN NOT m.effect THEN 'revert'
                WHEN kinds[m.tie] IN ('revert', 'reland') THEN 'reland'
                WHEN best.target IS NULL THEN 'original' ELSE 'cherry-pick' END,
           shas[best.target], best.evidence,
           row_number() OVER (ORDER BY m.root, m.tie > 0, times[m.node], rounds[m.node], m.node)::int
    FROM unnest(roots, nodes, effects, ties) m (root, node, effect, tie)
    LEFT JOIN LATERAL (
        SELECT targets[t] AS target, evidences[t] AS evidence
        FROM generate_series(first_tie[m.node], last_tie[m.node]) t
        WHERE CASE WHEN m.tie > 0 THEN targets[t] = targets[m.tie]
                   ELSE ids[targets[t]] IS NULL AND ids[m.node] IS NOT NULL END
        ORDER BY ingest.strength(evidences[t]) DESC, targets[t] LIMIT 1) best ON true
    ORDER BY 8;
END $$;

-- The stored members of the stories that a commit is in.
CREATE OR REPLACE FUNCTION ingest.stories_of(repository int, start text)
RETURNS TABLE (root text, sha text, id bigint, applies boolean, role text, of_sha text,
               evidence text, place int)
LANGUAGE sql STABLE AS $$
    WITH member AS (SELECT * FROM ingest.stories(repository, ARRAY[start]))
    SELECT m.root, m.sha, m.id, m.applies,
           -- A copy that comes on top of a revert lands the change again.
           CASE WHEN m.role = 'cherry-pick' AND EXISTS (
                    SELECT FROM member undo
                    WHERE CASE WHEN undo.root = m.root AND NOT undo.applies AND undo.id IS NOT NULL
                               THEN (ingest.ancestry(undo.sha, m.sha)).verdict END)
                THEN 'reland' ELSE m.role END,
           m.of_sha, m.evidence, m.place
    FROM member m
    WHERE m.id IS NOT NULL AND m.root IN (SELECT own.root FROM member own WHERE own.sha = start)
    ORDER BY m.place
$$;

CREATE OR REPLACE FUNCTION git.story(repository text, revision text)
RETURNS TABLE (sha text, role text, of_sha text, evidence text)
LANGUAGE plpgsql STABLE STRICT SECURITY DEFINER
SET search_path = pg_catalog, pg_temp :keep_to_indexes AS $$
DECLARE
    here CONSTANT int := ingest.repository_id(repository);
    start CONSTANT text := ingest.resolve(here, revision);
BEGIN
    RETURN QUERY
    SELECT m.sha, m.role, m.of_sha, m.evidence FROM ingest.stories_of(here, start) m
    GROUP BY 1, 2, 3, 4 ORDER BY min(m.place);
END $$;

COMMENT ON FUNCTION git.story IS
    'A change with its picks, reverts and relands, whichever of them is given.';

-- Members as a set, in which member n is bit n - 1.
CREATE OR REPLACE FUNCTION ingest.member_bit(number int, size int) RETURNS varbit
LANGUAGE sql IMMUTABLE
RETURN set_bit(repeat('0', size)::varbit, number - 1, 1);

-- Which of the `present` members of a story decides: the last. `below[n]` holds member n and its
-- ancestors. Where merged lines of history disagree, the one that changed the state they shared
-- wins, as it does in Git's merge.
CREATE OR REPLACE FUNCTION ingest.decider(present varbit, below varbit[], applies boolean[])
RETURNS int LANGUAGE plpgsql IMMUTABLE
SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    nobody CONSTANT varbit := present # present;
    followed varbit := nobody;
    applying int;
    undoing int;
    below_applying varbit := nobody;
    below_undoing varbit := nobody;
BEGIN
    FOR n IN 1 .. cardinality(applies) LOOP
        IF get_bit(present, n - 1) = 1 THEN
            followed := followed | set_bit(below[n], n - 1, 0);
        END IF;
    END LOOP;
    FOR n IN 1 .. cardinality(applies) LOOP
        CONTINUE WHEN get_bit(present, n - 1) = 0 OR get_bit(followed, n - 1) = 1;
        IF applies[n] THEN
            applying := n;
            below_applying := below_applying | below[n];
        ELSE
            undoing := n;
            below_undoing := below_undoing | below[n];
        END IF;
    END LOOP;
    IF applying IS NULL OR undoing IS NULL THEN
        RETURN coalesce(applying, undoing);
    ELSIF applies[ingest.decider(present & below_applying & below_undoing, below, applies)] THEN
        RETURN undoing;
    END IF;
    RETURN applying;
END $$;

-- For those of `tips` that reach any of `members`, which ones. One walk from all the tips ends at
-- the first-parent line, where a place tells what lies below; the rest is passed up in memory.
CREATE OR REPLACE FUNCTION ingest.members_reached(repository int, tips text[], members text[])
RETURNS TABLE (tip text, reached varbit) LANGUAGE plpgsql STABLE
SET search_path = pg_catalog, pg_temp :keep_to_indexes
SET enable_hashjoin = on SET work_mem = '64MB'  -- it joins a walk to itself
AS $$
DECLARE
    size CONSTANT int := cardinality(members);
    nobody CONSTANT varbit := repeat('0', size);
    -- The places of the members that are on the mainline, and the members up to each.
    places bigint[];
    up_to varbit[];
    -- By node, which is a commit's number in the walk.
    shas text[];
    sets varbit[];
    first_link int[];
    -- By link, from a parent to a child. A parent's links are chained, and end at 0.
    parents int[];
    children int[];
    next_link int[];
    pending int[];
    top int;
    node int;
    link int;
    merged varbit;
BEGIN
    SELECT coalesce(array_agg(m.place), '{}'), array_agg(m.up_to) INTO places, up_to
    FROM (SELECT l.place, bit_or(ingest.member_bit(m.number::int, size)) OVER (ORDER BY l.place)
          FROM unnest(members) WITH ORDINALITY m (sha, number), LATERAL (
              SELECT l.place FROM ingest.landing(repository, (
                  SELECT c.id FROM ingest.commits c WHERE c.sha = m.sha COLLATE "C")) l OFFSET 0) l
          ORDER BY l.place) m (place, up_to);

    WITH nodes AS MATERIALIZED (
        SELECT w.sha, w.ordinality::int AS node, CASE WHEN NOT w.edge THEN w.parents END AS parents,
               CASE WHEN w.edge THEN up_to[width_bucket(w.place, places)]
                    ELSE ingest.member_bit(array_position(members, w.sha), size) END AS set
        FROM ingest.walk(tips, '{}', NULL, repository,
                         coalesce(places[1] - 1, ingest.highest_place()), true) WITH ORDINALITY w
    )
    SELECT * INTO shas, sets, pending, parents, children
    FROM (SELECT array_agg(n.sha), array_agg(coalesce(n.set, nobody)),
                 array_agg(n.node) FILTER (WHERE n.set IS NOT NULL) FROM nodes n) n,
         -- A full join can only be hashed, where an inner one might loop over every node for each.
         (SELECT array_agg(coalesce(p.node, 0)), array_agg(coalesce(l.node, 0))
          FROM (SELECT n.node, unnest(n.parents) AS sha FROM nodes n) l
          FULL JOIN nodes p ON p.sha = l.sha) l;

    first_link := array_fill(0, ARRAY[cardinality(shas)]);
    next_link := array_fill(0, ARRAY[cardinality(parents)]);
    FOR n IN 1 .. cardinality(parents) LOOP
        CONTINUE WHEN children[n] = 0;
        next_link[n] := first_link[parents[n]];
        first_link[parents[n]] := n;
    END LOOP;

    top := cardinality(pending);
    WHILE top > 0 LOOP
        node := pending[top];
        top := top - 1;
        link := first_link[node];
        WHILE link > 0 LOOP
            merged := sets[children[link]] | sets[node];
            IF merged <> sets[children[link]] THEN
                sets[children[link]] := merged;
                top := top + 1;
                pending[top] := children[link];
            END IF;
            link := next_link[link];
        END LOOP;
    END LOOP;
    -- IS TRUE has the tips hashed, where a join would loop over them for each node.
    RETURN QUERY
    SELECT n.sha, n.set FROM unnest(shas, sets) n (sha, set)
    WHERE n.set <> nobody AND n.sha IN (SELECT unnest(tips)) IS TRUE;
END $$;
