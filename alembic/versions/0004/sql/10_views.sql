-- The views run with their owner's rights, so a reader needs none on schema ingest.
CREATE SCHEMA IF NOT EXISTS git;
COMMENT ON SCHEMA git IS 'Git history from Gitiles hosts, kept by gitiles-ingest.';

CREATE OR REPLACE VIEW git.repositories AS
SELECT url, host, name, default_branch,
       (SELECT last_crawled_at FROM ingest.crawl_states
        WHERE repository_id = r.id ORDER BY version DESC LIMIT 1) AS last_crawled_at
FROM ingest.repositories r;

COMMENT ON VIEW git.repositories IS 'Every repository that has been asked for.';
COMMENT ON COLUMN git.repositories.url IS 'Its canonical URL.';
COMMENT ON COLUMN git.repositories.host IS
    'The host in lower case, with its port unless that is the default.';
COMMENT ON COLUMN git.repositories.name IS 'What Gerrit calls the project, such as chromium/src.';
COMMENT ON COLUMN git.repositories.default_branch IS
    'A full ref name; NULL until a crawl has found it.';
COMMENT ON COLUMN git.repositories.last_crawled_at IS 'When a crawl last ended with no failure.';

CREATE OR REPLACE VIEW git.commits AS
SELECT sha, tree, parents, cardinality(parents) > 1 AS is_merge,
       author_name, author_email, authored_at, author_utc_offset::int,
       committer_name, committer_email, committed_at, committer_utc_offset::int,
       subject, message, files_known, times_exact, ingested_at
FROM ingest.commits;

COMMENT ON VIEW git.commits IS 'Each commit once, however many repositories hold it.';
COMMENT ON COLUMN git.commits.sha IS 'Its ID, in lower-case hex.';
COMMENT ON COLUMN git.commits.tree IS 'The ID of its tree.';
COMMENT ON COLUMN git.commits.parents IS 'Its parents'' IDs, in order. They need not be stored.';
COMMENT ON COLUMN git.commits.is_merge IS 'Whether it has more than one parent.';
COMMENT ON COLUMN git.commits.author_name IS
    'The author''s name; NULL if the commit has no author.';
COMMENT ON COLUMN git.commits.author_email IS 'The author''s address, as written.';
COMMENT ON COLUMN git.commits.authored_at IS
    'The author''s time; NULL if absent, or beyond what Postgres holds.';
COMMENT ON COLUMN git.commits.author_utc_offset IS
    'Minutes east of UTC; NULL where the host showed none.';
COMMENT ON COLUMN git.commits.committer_name IS
    'The committer''s name; NULL if the commit has no committer.';
COMMENT ON COLUMN git.commits.committer_email IS 'The committer''s address, as written.';
COMMENT ON COLUMN git.commits.committed_at IS
    'The committer''s time; NULL if absent, or beyond what Postgres holds.';
COMMENT ON COLUMN git.commits.committer_utc_offset IS
    'Minutes east of UTC; NULL where the host showed none.';
COMMENT ON COLUMN git.commits.subject IS 'What git log --format=%s prints.';
COMMENT ON COLUMN git.commits.message IS
    'Exact, line ends included. A NUL or lone surrogate is U+FFFD.';
COMMENT ON COLUMN git.commits.files_known IS
    'False for a merge, and where the host gave no list of changes.';
COMMENT ON COLUMN git.commits.times_exact IS
    'False where a time had no offset and UTC was assumed unchecked.';
COMMENT ON COLUMN git.commits.ingested_at IS 'When it was first stored.';

CREATE OR REPLACE VIEW git.repository_commits AS
SELECT r.url AS repository, c.sha
FROM ingest.repository_commits m
JOIN ingest.repositories r ON r.id = m.repository_id
JOIN ingest.commits c ON c.id = m.commit_id;

COMMENT ON VIEW git.repository_commits IS
    'Which repository holds which commit, also after a force-push.';
COMMENT ON COLUMN git.repository_commits.repository IS 'The repository''s canonical URL.';
COMMENT ON COLUMN git.repository_commits.sha IS 'The commit''s ID.';

-- Postgres cannot print octal before version 17, so modes are spelled out digit by digit.
-- Every change has its path; the join is an outer one so that a query without paths skips it.
CREATE OR REPLACE VIEW git.file_changes AS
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

COMMENT ON VIEW git.file_changes IS
    'What each commit changed, as git log --raw. Merges have no rows.';
COMMENT ON COLUMN git.file_changes.sha IS 'The commit''s ID.';
COMMENT ON COLUMN git.file_changes.position IS
    'The change''s place in the commit, from 0. A path may occur twice.';
COMMENT ON COLUMN git.file_changes.change IS 'add, modify, delete, rename or copy.';
COMMENT ON COLUMN git.file_changes.path IS 'The new path, else the old. This is the indexed one.';
COMMENT ON COLUMN git.file_changes.old_path IS 'The path before; NULL for an add.';
COMMENT ON COLUMN git.file_changes.new_path IS 'The path after; NULL for a delete.';
COMMENT ON COLUMN git.file_changes.old_id IS 'The object''s ID before; NULL for an add.';
COMMENT ON COLUMN git.file_changes.new_id IS 'The object''s ID after; NULL for a delete.';
COMMENT ON COLUMN git.file_changes.old_mode IS 'The mode before, such as 100644; NULL for an add.';
COMMENT ON COLUMN git.file_changes.new_mode IS 'The mode after; NULL for a delete.';
COMMENT ON COLUMN git.file_changes.similarity IS 'Per cent, for a rename or copy; otherwise NULL.';
COMMENT ON COLUMN git.file_changes.lines_added IS
    'NULL for a binary file, and until its patch is stored (--patches).';
COMMENT ON COLUMN git.file_changes.lines_deleted IS
    'NULL for a binary file, and until its patch is stored (--patches).';

CREATE OR REPLACE VIEW git.merge_changes AS
SELECT c.sha, f.position, f.change::text, f.path,
       CASE WHEN f.change <> 'add' THEN coalesce(f.source_path, f.path) END AS old_path,
       CASE WHEN f.change <> 'delete' THEN f.path END AS new_path,
       f.lines_added, f.lines_deleted
FROM ingest.merge_changes f JOIN ingest.commits c ON c.id = f.commit_id;

COMMENT ON VIEW git.merge_changes IS
    'What a merge changed against its first parent. Needs --patches.';
COMMENT ON COLUMN git.merge_changes.sha IS 'The commit''s ID.';
COMMENT ON COLUMN git.merge_changes.position IS
    'The change''s place in the commit, from 0. A path may occur twice.';
COMMENT ON COLUMN git.merge_changes.change IS 'add, modify, delete, rename or copy.';
COMMENT ON COLUMN git.merge_changes.path IS 'The new path, else the old. This is the indexed one.';
COMMENT ON COLUMN git.merge_changes.old_path IS 'The path before; NULL for an add.';
COMMENT ON COLUMN git.merge_changes.new_path IS 'The path after; NULL for a delete.';
COMMENT ON COLUMN git.merge_changes.lines_added IS 'NULL for a binary file.';
COMMENT ON COLUMN git.merge_changes.lines_deleted IS 'NULL for a binary file.';

CREATE OR REPLACE VIEW git.refs AS
SELECT r.url AS repository, f.name, f.sha, f.history_complete
FROM ingest.refs f JOIN ingest.repositories r ON r.id = f.repository_id;

COMMENT ON VIEW git.refs IS 'Branches, tags and other refs, as the last crawl of each saw them.';
COMMENT ON COLUMN git.refs.repository IS 'The repository''s canonical URL.';
COMMENT ON COLUMN git.refs.name IS 'The full name, such as refs/heads/main.';
COMMENT ON COLUMN git.refs.sha IS 'The commit that it leads to; tags are peeled.';
COMMENT ON COLUMN git.refs.history_complete IS 'Whether every commit that it reaches is stored.';

CREATE OR REPLACE VIEW git.ref_updates AS
SELECT r.url AS repository, u.name, u.old_sha, u.new_sha, u.kind, u.seen_at
FROM ingest.ref_updates u JOIN ingest.repositories r ON r.id = u.repository_id;

COMMENT ON VIEW git.ref_updates IS 'Each move of a ref that a crawl saw.';
COMMENT ON COLUMN git.ref_updates.repository IS 'The repository''s canonical URL.';
COMMENT ON COLUMN git.ref_updates.name IS 'The ref''s full name.';
COMMENT ON COLUMN git.ref_updates.old_sha IS 'The commit before; NULL for a create.';
COMMENT ON COLUMN git.ref_updates.new_sha IS 'The commit after; NULL for a delete.';
COMMENT ON COLUMN git.ref_updates.kind IS
    'create, fast-forward, force or delete; NULL if missing history hides which.';
COMMENT ON COLUMN git.ref_updates.seen_at IS 'When the crawl recorded it, not when it was pushed.';

-- The condition always holds. It shows the planner that the two indexes on `key` cover every row.
CREATE OR REPLACE VIEW git.trailers AS
SELECT c.sha, t.position, t.key, t.value
FROM ingest.trailers t JOIN ingest.commits c ON c.id = t.commit_id
WHERE octet_length(t.key) <= 1000 OR octet_length(t.key) > 1000;

COMMENT ON VIEW git.trailers IS 'The Key: value lines that end a message, as Git reads them.';
COMMENT ON COLUMN git.trailers.sha IS 'The commit''s ID.';
COMMENT ON COLUMN git.trailers.position IS 'The trailer''s place in the message, from 0.';
COMMENT ON COLUMN git.trailers.key IS 'In lower case, such as reviewed-by.';
COMMENT ON COLUMN git.trailers.value IS 'Unfolded onto one line.';

CREATE OR REPLACE VIEW git.commit_links AS
SELECT c.sha, l.kind, l.target_sha
FROM ingest.commit_links l JOIN ingest.commits c ON c.id = l.commit_id;

COMMENT ON VIEW git.commit_links IS 'Reverts, relands and cherry-picks, as messages declare them.';
COMMENT ON COLUMN git.commit_links.sha IS 'The commit that reverts, relands or picks.';
COMMENT ON COLUMN git.commit_links.kind IS 'revert, reland or cherry-pick.';
COMMENT ON COLUMN git.commit_links.target_sha IS 'The original commit. It need not be stored.';

CREATE OR REPLACE VIEW git.commit_bugs AS
SELECT c.sha, b.bug, b.fixes
FROM ingest.commit_bugs b JOIN ingest.commits c ON c.id = b.commit_id;

COMMENT ON VIEW git.commit_bugs IS 'The bugs that messages mention.';
COMMENT ON COLUMN git.commit_bugs.sha IS 'The commit''s ID.';
COMMENT ON COLUMN git.commit_bugs.bug IS 'Spelled as in the message: 123 and b/123 are two.';
COMMENT ON COLUMN git.commit_bugs.fixes IS 'Whether the message says that it fixes the bug.';

CREATE OR REPLACE VIEW git.commit_positions AS
SELECT c.sha, p.ref, p.number
FROM ingest.commit_positions p JOIN ingest.commits c ON c.id = p.commit_id;

COMMENT ON VIEW git.commit_positions IS 'Commit positions, from Cr-Commit-Position.';
COMMENT ON COLUMN git.commit_positions.sha IS 'The commit''s ID.';
COMMENT ON COLUMN git.commit_positions.ref IS 'The ref that counts them, such as refs/heads/main.';
COMMENT ON COLUMN git.commit_positions.number IS 'The position on that ref.';

-- 57344 is mode 160000.
CREATE OR REPLACE VIEW git.submodule_changes AS
SELECT c.sha, p.path,
       CASE WHEN f.old_mode = 57344 THEN encode(f.old_id, 'hex') END AS old_sha,
       CASE WHEN f.new_mode = 57344 THEN encode(f.new_id, 'hex') END AS new_sha
FROM ingest.file_changes f JOIN ingest.commits c ON c.id = f.commit_id
JOIN ingest.paths p ON p.id = f.path_id
WHERE f.old_mode = 57344 OR f.new_mode = 57344;

COMMENT ON VIEW git.submodule_changes IS 'The file changes that add, move or remove a submodule.';
COMMENT ON COLUMN git.submodule_changes.sha IS 'The commit''s ID.';
COMMENT ON COLUMN git.submodule_changes.path IS 'The submodule''s path.';
COMMENT ON COLUMN git.submodule_changes.old_sha IS 'The commit that it was at; NULL if it is new.';
COMMENT ON COLUMN git.submodule_changes.new_sha IS
    'The commit that it is now at; NULL if it is removed.';

REVOKE ALL ON ALL FUNCTIONS IN SCHEMA ingest FROM PUBLIC;
