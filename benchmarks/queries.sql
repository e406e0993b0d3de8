-- A synthetic repository for queries.py, which sets benchmark.commits and fills the table `paths`.
-- Commit n has row ID n. Every fiftieth merges three commits that forked 24 before it. After the
-- main line come 100 release branches of 100 commits each, with a tag on every tenth, and
-- then 4,900 nightly tags, each on a commit of its own beside the main line, as Chromium's are.
SELECT setseed(0);

CREATE FUNCTION pg_temp.sha(n bigint) RETURNS text LANGUAGE sql IMMUTABLE
RETURN left(encode(sha256(int8send(n)), 'hex'), 40);

CREATE TEMP VIEW graph AS
SELECT n, n - size AS released, tick,
       timestamptz '2015-01-01' + interval '5 minutes' * tick AS time,
       CASE WHEN n = 1 THEN '{}'
            WHEN n > size + 10000 OR n > size AND n % 100 = 1 THEN ARRAY[pg_temp.sha(tick - 1)]
            WHEN n <= size AND n % 50 = 0 THEN ARRAY[pg_temp.sha(n - 4), pg_temp.sha(n - 1)]
            WHEN n <= size AND n % 50 = 47 THEN ARRAY[pg_temp.sha(n - 21)]
            ELSE ARRAY[pg_temp.sha(n - 1)] END AS parents
FROM (SELECT current_setting('benchmark.commits')::bigint) setting (size),
     generate_series(1, size + 14900) n,
     LATERAL (SELECT CASE WHEN n <= size THEN n
                          WHEN n > size + 10000 THEN (n - size - 10000) * size / 4900 / 50 * 50 + 1
                          ELSE ((n - size - 1) / 100 + 1) * size / 100 - 50 + (n - 1) % 100 + 1
                     END) clock (tick);

INSERT INTO ingest.repositories (url, host, name, default_branch)
VALUES ('https://example.org/src', 'example.org', 'src', 'refs/heads/main');

INSERT INTO ingest.commits (
    id, sha, tree, parents, authored_at, committed_at, author_utc_offset, committer_utc_offset,
    files_known, times_exact, author_name, author_email, committer_name, committer_email,
    subject, message)
SELECT n, pg_temp.sha(n), pg_temp.sha(-n), parents, time - interval '1 hour', time, 0, 0,
       cardinality(parents) < 2, true, 'Author ' || n % 5000, 'a' || n % 5000 || '@example.org',
       'Commit Queue', 'queue@example.org', subject,
       subject || E'\n\n' || repeat(E'A line of the description, of the usual length.\n', 10)
FROM graph, LATERAL (  -- a link is believed only if its two commits share a title or a path
    SELECT CASE WHEN n % 40 = 11 AND released <= 10000 THEN format('Revert "Change %s"', n - 10)
                WHEN released BETWEEN 1 AND 9900 AND n % 2 = 0 AND n % 50 <> 0 THEN 'Change ' || tick
                ELSE 'Change ' || n END) titled (subject)
ORDER BY n;

INSERT INTO ingest.merge_parents
SELECT id, place, parent FROM ingest.commits, unnest(parents[2:]) WITH ORDINALITY p (parent, place);
INSERT INTO ingest.repository_commits SELECT id, 1 FROM ingest.commits;
INSERT INTO ingest.feed SELECT id, id, 1 FROM ingest.commits;

INSERT INTO ingest.commit_positions SELECT n, 0, 'refs/heads/main', n FROM graph WHERE released <= 0;
INSERT INTO ingest.commit_bugs SELECT n, 0, (100000 + n / 3)::text, n % 3 = 0 FROM graph;
INSERT INTO ingest.commit_links
SELECT n, 0, 'revert', pg_temp.sha(n - 10) FROM graph WHERE n % 40 = 11 AND released <= 10000
UNION ALL
SELECT n, 0, 'cherry-pick', pg_temp.sha(tick) FROM graph
WHERE released BETWEEN 1 AND 9900 AND n % 2 = 0 AND n % 50 <> 0;
INSERT INTO ingest.trailers
SELECT n, t.* FROM graph, LATERAL (VALUES
    (0, 'change-id', 'I' || pg_temp.sha(-n)),
    (1, 'reviewed-by', 'Reviewer <a' || n * 7 % 5000 || '@example.org>')) t;

-- One to seven neighbouring files a commit, some far more often than others. Every twentieth file
-- lay under old/ until a commit of its own renamed it.
CREATE TEMP TABLE moves AS
SELECT number, 50 * floor(random() * current_setting('benchmark.commits')::int / 50)::bigint + 1 AS n
FROM paths WHERE number % 20 = 0;

CREATE TEMP TABLE touches AS
SELECT id AS n, position, first + position AS number
FROM (SELECT id, floor((SELECT count(*) - 7 FROM paths) * random() ^ 2)::int AS first
      FROM ingest.commits WHERE files_known) c,
     generate_series(0, id % 7) position;
ANALYZE paths, moves, touches;

INSERT INTO ingest.paths (id, path)
SELECT number, path FROM paths
UNION ALL
SELECT -1 - number, 'old/' || path FROM moves JOIN paths USING (number);

INSERT INTO ingest.file_changes (
    commit_id, position, change, path_id, source_path, old_mode, new_mode, old_id, new_id)
SELECT *, 33188, 33188, substr(sha256(int8send(n)), 1, 20), substr(sha256(int8send(-n)), 1, 20)
FROM (SELECT t.n, position, 'modify'::ingest.change,
             CASE WHEN t.n < m.n THEN -1 - number ELSE number END, NULL
      FROM touches t LEFT JOIN moves m USING (number)
      WHERE t.n IS DISTINCT FROM m.n
      UNION ALL
      SELECT n, 7 + number, 'rename', number, 'old/' || path FROM moves JOIN paths USING (number)
      ORDER BY 1, 2) changes;

INSERT INTO ingest.refs
SELECT 1, 'refs/heads/main', pg_temp.sha(n), true FROM graph WHERE released = 0
UNION ALL
SELECT 1, 'refs/heads/release-' || released / 100, pg_temp.sha(n), true
FROM graph WHERE released BETWEEN 1 AND 10000 AND n % 100 = 0
UNION ALL
SELECT 1, 'refs/tags/v' || released / 10, pg_temp.sha(n), true
FROM graph WHERE released BETWEEN 1 AND 10000 AND n % 10 = 0
UNION ALL
SELECT 1, 'refs/tags/nightly-' || released - 10000, pg_temp.sha(n), true
FROM graph WHERE released > 10000;

SELECT ingest.extend_mainline(1, sha) FROM ingest.refs WHERE name = 'refs/heads/main';
