-- The views run with their owner's rights, so a reader needs none on schema ingest.
CREATE SCHEMA IF NOT EXISTS git;

CREATE VIEW git.repositories AS
SELECT url, host, name, default_branch, last_crawled_at FROM ingest.repositories;

CREATE VIEW git.commits AS
SELECT sha, tree, parents, cardinality(parents) > 1 AS is_merge,
       author_name, author_email, authored_at, author_utc_offset::int,
       committer_name, committer_email, committed_at, committer_utc_offset::int,
       subject, message, files_known, times_exact, ingested_at
FROM ingest.commits;

CREATE VIEW git.repository_commits AS
SELECT r.url AS repository, c.sha
FROM ingest.repository_commits m
JOIN ingest.repositories r ON r.id = m.repository_id
JOIN ingest.commits c ON c.id = m.commit_id;

CREATE VIEW git.commit_parents AS
SELECT c.sha, p.position, p.parent
FROM ingest.commit_parents p JOIN ingest.commits c ON c.id = p.commit_id;

-- Postgres cannot print octal before version 17, so modes are spelled out digit by digit.
-- Every change has its path; the join is an outer one so that a query without paths skips it.
CREATE VIEW git.file_changes AS
SELECT c.sha, f.position, f.change::text, p.path,
       CASE WHEN f.change <> 'add' THEN coalesce(f.source_path, p.path) END AS old_path,
       CASE WHEN f.change <> 'delete' THEN p.path END AS new_path,
       encode(f.old_id, 'hex') AS old_id,
       encode(f.new_id, 'hex') AS new_id,
       (old_mode >> 15 & 7)::text || (old_mode >> 12 & 7) || (old_mode >> 9 & 7)
           || (old_mode >> 6 & 7) || (old_mode >> 3 & 7) || (old_mode & 7) AS old_mode,
       (new_mode >> 15 & 7)::text || (new_mode >> 12 & 7) || (new_mode >> 9 & 7)
           || (new_mode >> 6 & 7) || (new_mode >> 3 & 7) || (new_mode & 7) AS new_mode,
       f.similarity, f.lines_added, f.lines_deleted
FROM ingest.file_changes f JOIN ingest.commits c ON c.id = f.commit_id
LEFT JOIN ingest.paths p ON p.id = f.path_id;

CREATE VIEW git.merge_changes AS
SELECT c.sha, f.position, f.change::text, f.path,
       CASE WHEN f.change <> 'add' THEN coalesce(f.source_path, f.path) END AS old_path,
       CASE WHEN f.change <> 'delete' THEN f.path END AS new_path,
       f.lines_added, f.lines_deleted
FROM ingest.merge_changes f JOIN ingest.commits c ON c.id = f.commit_id;

CREATE VIEW git.refs AS
SELECT r.url AS repository, f.name, f.sha, f.history_complete
FROM ingest.refs f JOIN ingest.repositories r ON r.id = f.repository_id;

CREATE VIEW git.ref_updates AS
SELECT r.url AS repository, u.name, u.old_sha, u.new_sha, u.kind, u.seen_at
FROM ingest.ref_updates u JOIN ingest.repositories r ON r.id = u.repository_id;

-- The condition always holds. It shows the planner that the two indexes on `key` cover every row.
CREATE VIEW git.trailers AS
SELECT c.sha, t.position, t.key, t.value
FROM ingest.trailers t JOIN ingest.commits c ON c.id = t.commit_id
WHERE octet_length(t.key) <= 1000 OR octet_length(t.key) > 1000;

CREATE VIEW git.commit_links AS
SELECT c.sha, l.kind, l.target_sha
FROM ingest.commit_links l JOIN ingest.commits c ON c.id = l.commit_id;

CREATE VIEW git.commit_bugs AS
SELECT c.sha, b.bug, b.fixes
FROM ingest.commit_bugs b JOIN ingest.commits c ON c.id = b.commit_id;

CREATE VIEW git.commit_positions AS
SELECT c.sha, p.ref, p.number
FROM ingest.commit_positions p JOIN ingest.commits c ON c.id = p.commit_id;

-- 57344 is mode 160000.
CREATE VIEW git.submodule_changes AS
SELECT c.sha, p.path,
       CASE WHEN f.old_mode = 57344 THEN encode(f.old_id, 'hex') END AS old_sha,
       CASE WHEN f.new_mode = 57344 THEN encode(f.new_id, 'hex') END AS new_sha
FROM ingest.file_changes f JOIN ingest.commits c ON c.id = f.commit_id
JOIN ingest.paths p ON p.id = f.path_id
WHERE f.old_mode = 57344 OR f.new_mode = 57344;
