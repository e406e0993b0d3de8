-- docs/schema.md repeats these, and a test keeps the two alike.
COMMENT ON SCHEMA git IS 'Git history from Gitiles hosts, kept by gitiles-ingest.';

COMMENT ON VIEW git.repositories IS 'Every repository that has been asked for.';
COMMENT ON COLUMN git.repositories.url IS 'Its canonical URL.';
COMMENT ON COLUMN git.repositories.host IS
    'The host in lower case, with its port unless that is the default.';
COMMENT ON COLUMN git.repositories.name IS 'What Gerrit calls the project, such as chromium/src.';
COMMENT ON COLUMN git.repositories.default_branch IS
    'A full ref name; NULL until a crawl has found it.';
COMMENT ON COLUMN git.repositories.last_crawled_at IS 'When a crawl last ended with no failure.';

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

COMMENT ON VIEW git.repository_commits IS
    'Which repository holds which commit, also after a force-push.';
COMMENT ON COLUMN git.repository_commits.repository IS 'The repository''s canonical URL.';
COMMENT ON COLUMN git.repository_commits.sha IS 'The commit''s ID.';

COMMENT ON VIEW git.commit_parents IS 'The parents of each commit, a row each.';
COMMENT ON COLUMN git.commit_parents.sha IS 'The child''s ID.';
COMMENT ON COLUMN git.commit_parents.position IS '0 for the first parent.';
COMMENT ON COLUMN git.commit_parents.parent IS 'The parent''s ID. It need not be stored.';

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

COMMENT ON VIEW git.refs IS 'Branches, tags and other refs, as the last crawl of each saw them.';
COMMENT ON COLUMN git.refs.repository IS 'The repository''s canonical URL.';
COMMENT ON COLUMN git.refs.name IS 'The full name, such as refs/heads/main.';
COMMENT ON COLUMN git.refs.sha IS 'The commit that it leads to; tags are peeled.';
COMMENT ON COLUMN git.refs.history_complete IS 'Whether every commit that it reaches is stored.';

COMMENT ON VIEW git.ref_updates IS 'Each move of a ref that a crawl saw.';
COMMENT ON COLUMN git.ref_updates.repository IS 'The repository''s canonical URL.';
COMMENT ON COLUMN git.ref_updates.name IS 'The ref''s full name.';
COMMENT ON COLUMN git.ref_updates.old_sha IS 'The commit before; NULL for a create.';
COMMENT ON COLUMN git.ref_updates.new_sha IS 'The commit after; NULL for a delete.';
COMMENT ON COLUMN git.ref_updates.kind IS
    'create, fast-forward, force or delete; NULL if missing history hides which.';
COMMENT ON COLUMN git.ref_updates.seen_at IS 'When the crawl recorded it, not when it was pushed.';

COMMENT ON VIEW git.trailers IS 'The Key: value lines that end a message, as Git reads them.';
COMMENT ON COLUMN git.trailers.sha IS 'The commit''s ID.';
COMMENT ON COLUMN git.trailers.position IS 'The trailer''s place in the message, from 0.';
COMMENT ON COLUMN git.trailers.key IS 'In lower case, such as reviewed-by.';
COMMENT ON COLUMN git.trailers.value IS 'Unfolded onto one line.';

COMMENT ON VIEW git.commit_links IS 'Reverts, relands and cherry-picks, as messages declare them.';
COMMENT ON COLUMN git.commit_links.sha IS 'The commit that reverts, relands or picks.';
COMMENT ON COLUMN git.commit_links.kind IS 'revert, reland or cherry-pick.';
COMMENT ON COLUMN git.commit_links.target_sha IS 'The original commit. It need not be stored.';

COMMENT ON VIEW git.commit_bugs IS 'The bugs that messages mention.';
COMMENT ON COLUMN git.commit_bugs.sha IS 'The commit''s ID.';
COMMENT ON COLUMN git.commit_bugs.bug IS 'Spelled as in the message: 123 and b/123 are two.';
COMMENT ON COLUMN git.commit_bugs.fixes IS 'Whether the message says that it fixes the bug.';

COMMENT ON VIEW git.commit_positions IS 'Commit positions, from Cr-Commit-Position.';
COMMENT ON COLUMN git.commit_positions.sha IS 'The commit''s ID.';
COMMENT ON COLUMN git.commit_positions.ref IS 'The ref that counts them, such as refs/heads/main.';
COMMENT ON COLUMN git.commit_positions.number IS 'The position on that ref.';

COMMENT ON VIEW git.submodule_changes IS 'The file changes that add, move or remove a submodule.';
COMMENT ON COLUMN git.submodule_changes.sha IS 'The commit''s ID.';
COMMENT ON COLUMN git.submodule_changes.path IS 'The submodule''s path.';
COMMENT ON COLUMN git.submodule_changes.old_sha IS 'The commit that it was at; NULL if it is new.';
COMMENT ON COLUMN git.submodule_changes.new_sha IS
    'The commit that it is now at; NULL if it is removed.';

COMMENT ON FUNCTION git.resolve IS
    'The ID of the commit that an ID, short ID, ref name or commit position names.';
COMMENT ON FUNCTION git.commits_between IS
    'As git rev-list old..new: newest first, and never a parent before its child.';
COMMENT ON FUNCTION git.is_ancestor IS
    'As git merge-base --is-ancestor, for two IDs. A commit is its own ancestor.';
COMMENT ON FUNCTION git.refs_containing IS
    'As git for-each-ref --contains, among the refs that have been crawled.';
COMMENT ON FUNCTION git.file_history IS
    'As git log --follow: newest first, from a revision or else the default branch.';
COMMENT ON FUNCTION git.feed IS 'Up to max_rows entries after a cursor, in order. Start from 0.';
COMMENT ON FUNCTION git.enqueue IS
    'Queues one commit inside the caller''s transaction, and returns a job ID.';
COMMENT ON FUNCTION git.job_status IS
    'Whether a job is pending, done or failed, and why. NULL for an unknown ID.';
