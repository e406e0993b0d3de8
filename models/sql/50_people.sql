-- The views here call no function of schema ingest, since a reader may not run those.

CREATE OR REPLACE VIEW ingest.bot_likes AS
SELECT replace(regexp_replace(pattern, '[\\%_]', '\\\&', 'g'), '*', '%') AS pattern, is_bot
FROM ingest.bot_patterns;

-- A trailer may name several people, or give a name or an address alone.
CREATE OR REPLACE VIEW ingest.trailer_people AS
SELECT t.commit_id, t.position,
       CASE t.key WHEN 'reviewed-by' THEN 'reviewer' ELSE 'co-author' END AS role,
       CASE WHEN piece LIKE '%<%' OR piece NOT LIKE '%@%'
            THEN nullif(btrim(split_part(piece, '<', 1), E' \t,;'), '') END AS name,
       CASE WHEN piece LIKE '%<%' THEN btrim(split_part(piece, '<', 2))
            WHEN piece LIKE '%@%' THEN btrim(piece) END AS email
FROM ingest.trailers t,
     unnest(CASE WHEN t.value LIKE '%<%' THEN string_to_array(t.value, '>')
                 WHEN t.value LIKE '%@%' THEN string_to_array(t.value, ',')
                 ELSE ARRAY[t.value] END) piece
WHERE t.key IN ('reviewed-by', 'co-authored-by', 'co-developed-by', 'co-author')
  AND (piece LIKE '%<%' OR t.value NOT LIKE '%<%' AND btrim(piece) <> '');

-- All the work is done for one commit at a time, so a join on `sha` reads only its own commits.
-- Each OFFSET 0 keeps Postgres from computing a column again wherever it is used.
CREATE OR REPLACE VIEW git.commit_people AS
SELECT r.url AS repository, c.sha, person.role, person.name, person.email, (
    SELECT CASE
        WHEN name LIKE ANY (humans) OR email LIKE ANY (humans) THEN false
        ELSE name LIKE ANY (bots) OR email LIKE ANY (bots)
          OR name LIKE '% code review'
          OR email LIKE ANY ('{%.gserviceaccount.com, android-build%@%, noreply@github.com,
                               actions@github.com, gardener@tensorflow.org}')
          -- Every one of the words has one of these parts, and splitting into words is slow.
          OR (strpos(name || email, 'bot') > 0 OR strpos(name || email, 'auto') > 0)
             AND string_to_array(replace(replace(replace(replace(replace(
                 name || ' ' || split_part(email, '@', 1),
                 '-', ' '), '_', ' '), '.', ' '), '[', ' '), ']', ' '), ' ')
             && '{bot, robot, autoroll, autoroller, automerger, buildbot, dependabot}' END
    FROM (SELECT lower(coalesce(person.name, '') COLLATE "C") AS name,
                 lower(coalesce(person.email, '') COLLATE "C") AS email OFFSET 0) folded
) AS is_bot
FROM ingest.repository_commits m
JOIN ingest.repositories r ON r.id = m.repository_id
JOIN ingest.commits c ON c.id = m.commit_id,
(SELECT ARRAY(SELECT pattern FROM ingest.bot_likes WHERE is_bot) AS bots,
        ARRAY(SELECT pattern FROM ingest.bot_likes WHERE NOT is_bot) AS humans) marked,
LATERAL (
    SELECT DISTINCT ON (role, identity) role, name, email
    FROM (
        SELECT seen.role, seen.position,
               coalesce(mapped.name, seen.name) AS name, coalesce(mapped.email, seen.email) AS email
        FROM (
            SELECT role, position, name, lower(email COLLATE "C") AS written,
                   -- Subversion's @UUID. LIKE spares most addresses the slower pattern.
                   CASE WHEN email LIKE '%@________-____-____-____-____________'
                         AND right(email, 36) ~ '^[0-9A-Fa-f-]+$'
                        THEN left(email, -37) ELSE email END AS email
            FROM (SELECT 'author', 0, c.author_name, c.author_email
                  WHERE c.author_name IS NOT NULL
                  UNION ALL
                  SELECT 'committer', 0, c.committer_name, c.committer_email
                  WHERE c.committer_name IS NOT NULL
                  UNION ALL
                  SELECT t.role, t.position, t.name, t.email
                  FROM ingest.trailer_people t WHERE t.commit_id = c.id
            ) named (role, position, name, email)
            OFFSET 0
        ) seen
        -- As in Git, a line that also matches the name decides alone. Among the others, the last
        -- name and the last address count. The user's lines come after the repository's.
        LEFT JOIN LATERAL (
            SELECT * FROM (
                SELECT (array_agg(name) FILTER (WHERE by_name OR name IS NOT NULL))[1] AS name,
                       (array_agg(email) FILTER (WHERE by_name OR email IS NOT NULL))[1] AS email
                FROM (SELECT e.name, e.email, e.old_name IS NOT NULL AS by_name
                      FROM ingest.mailmap_entries e
                      WHERE e.old_email IN (seen.written, lower(seen.email COLLATE "C"))
                        AND coalesce(md5(e.old_name), '')
                            IN ('', md5(lower(btrim(seen.name) COLLATE "C")))
                        AND coalesce(e.repository_id, 0) IN (0, m.repository_id)
                      ORDER BY by_name DESC, e.repository_id NULLS FIRST,
                               e.old_email = seen.written DESC) lines) best
            -- Most addresses are in no mailmap, and one look-up spares them all of the above.
            WHERE EXISTS (SELECT FROM ingest.mailmap_entries WHERE old_email = seen.written)
               OR octet_length(seen.email) < octet_length(seen.written)
            OFFSET 0
        ) mapped ON true
    ) people,
    LATERAL (SELECT lower(coalesce(nullif(email, ''), name) COLLATE "C")) once (identity)
    ORDER BY role, identity, position
) person
WHERE NOT EXISTS (SELECT FROM ingest.review_notes n WHERE n.commit_id = c.id OFFSET 0);

COMMENT ON VIEW git.commit_people IS
    'Who wrote, committed, reviewed or co-wrote each commit, once for each role.';
COMMENT ON COLUMN git.commit_people.repository IS 'The repository, whose mailmap applies.';
COMMENT ON COLUMN git.commit_people.sha IS 'The commit''s ID.';
COMMENT ON COLUMN git.commit_people.role IS 'author, committer, reviewer or co-author.';
COMMENT ON COLUMN git.commit_people.name IS 'After the mailmaps; NULL if a trailer gives none.';
COMMENT ON COLUMN git.commit_people.email IS
    'After the mailmaps, without Subversion''s @UUID; NULL if a trailer gives none.';
COMMENT ON COLUMN git.commit_people.is_bot IS 'Whether this is a service account or another bot.';
