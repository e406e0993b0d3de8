"""The private tables."""

import sqlalchemy as sa
from alembic import op
from sqlalchemy.dialects import postgresql

revision = "0001"
down_revision = None

CHANGE = postgresql.ENUM(
    "add", "modify", "delete", "rename", "copy", name="change", schema="ingest", create_type=False
)


def upgrade() -> None:
    CHANGE.create(op.get_bind())
    op.create_table(
        "commit_bugs",
        sa.Column("commit_id", sa.BigInteger(), autoincrement=False, nullable=False),
        sa.Column("position", sa.Integer(), autoincrement=False, nullable=False),
        sa.Column("bug", sa.Text(), nullable=False),
        sa.Column("fixes", sa.Boolean(), nullable=False),
        sa.PrimaryKeyConstraint("commit_id", "position", name=op.f("commit_bugs_pkey")),
        schema="ingest",
    )
    op.create_index(
        op.f("commit_bugs_bug"), "commit_bugs", ["bug"], schema="ingest", postgresql_using="spgist"
    )
    op.create_table(
        "commit_links",
        sa.Column("commit_id", sa.BigInteger(), autoincrement=False, nullable=False),
        sa.Column("position", sa.Integer(), autoincrement=False, nullable=False),
        sa.Column("kind", sa.Text(), nullable=False),
        sa.Column("target_sha", sa.Text(collation="C"), nullable=False),
        sa.CheckConstraint(
            "kind IN ('revert', 'reland', 'cherry-pick')", name=op.f("commit_links_kind")
        ),
        sa.PrimaryKeyConstraint("commit_id", "position", name=op.f("commit_links_pkey")),
        schema="ingest",
    )
    op.create_index(
        op.f("commit_links_target_sha"), "commit_links", ["target_sha"], schema="ingest"
    )
    op.create_table(
        "commit_parents",
        sa.Column("commit_id", sa.BigInteger(), autoincrement=False, nullable=False),
        sa.Column("position", sa.Integer(), autoincrement=False, nullable=False),
        sa.Column("parent", sa.Text(collation="C"), nullable=False),
        sa.PrimaryKeyConstraint("commit_id", "position", name=op.f("commit_parents_pkey")),
        schema="ingest",
    )
    op.create_index(op.f("commit_parents_parent"), "commit_parents", ["parent"], schema="ingest")
    op.create_table(
        "commit_positions",
        sa.Column("commit_id", sa.BigInteger(), autoincrement=False, nullable=False),
        sa.Column("position", sa.Integer(), autoincrement=False, nullable=False),
        sa.Column("ref", sa.Text(), nullable=False),
        sa.Column("number", sa.BigInteger(), nullable=False),
        sa.PrimaryKeyConstraint("commit_id", "position", name=op.f("commit_positions_pkey")),
        schema="ingest",
    )
    op.create_index(
        op.f("commit_positions_number"), "commit_positions", ["number"], schema="ingest"
    )
    op.create_table(
        "commits",
        sa.Column("id", sa.BigInteger(), sa.Identity(always=False), nullable=False),
        sa.Column("authored_at", sa.DateTime(timezone=True), nullable=True),
        sa.Column("committed_at", sa.DateTime(timezone=True), nullable=True),
        sa.Column(
            "ingested_at",
            sa.DateTime(timezone=True),
            server_default=sa.text("now()"),
            nullable=False,
        ),
        sa.Column("author_utc_offset", sa.SmallInteger(), nullable=True),
        sa.Column("committer_utc_offset", sa.SmallInteger(), nullable=True),
        sa.Column("files_known", sa.Boolean(), nullable=False),
        sa.Column("times_exact", sa.Boolean(), nullable=False),
        sa.Column("sha", sa.Text(collation="C"), nullable=False),
        sa.Column("tree", sa.Text(collation="C"), nullable=False),
        sa.Column("parents", postgresql.ARRAY(sa.Text(collation="C")), nullable=False),
        sa.Column("patch", sa.Text(), nullable=True),
        sa.Column("author_name", sa.Text(), nullable=True),
        sa.Column("author_email", sa.Text(), nullable=True),
        sa.Column("committer_name", sa.Text(), nullable=True),
        sa.Column("committer_email", sa.Text(), nullable=True),
        sa.Column("subject", sa.Text(), nullable=False),
        sa.Column("message", sa.Text(), nullable=False),
        sa.CheckConstraint("patch IN ('stored', 'refused')", name=op.f("commits_patch")),
        sa.CheckConstraint(
            "NOT (files_known AND cardinality(parents) > 1)", name=op.f("commits_merge_files")
        ),
        sa.CheckConstraint("octet_length(sha) = 40", name=op.f("commits_full_id")),
        sa.PrimaryKeyConstraint("id", name=op.f("commits_pkey")),
        sa.UniqueConstraint("sha", name=op.f("commits_sha_key")),
        schema="ingest",
    )
    op.create_index(
        op.f("commits_author_email"),
        "commits",
        ["author_email"],
        schema="ingest",
        postgresql_using="spgist",
    )
    op.create_index(op.f("commits_authored_at"), "commits", ["authored_at"], schema="ingest")
    op.create_index(
        "commits_without_files",
        "commits",
        ["id"],
        schema="ingest",
        postgresql_where=sa.text("NOT files_known AND cardinality(parents) < 2"),
    )
    op.create_index(op.f("commits_committed_at"), "commits", ["committed_at"], schema="ingest")
    op.create_table(
        "feed",
        sa.Column("cursor", sa.BigInteger(), autoincrement=False, nullable=False),
        sa.Column("commit_id", sa.BigInteger(), nullable=False),
        sa.Column("repository_id", sa.Integer(), nullable=False),
        sa.PrimaryKeyConstraint("cursor", name=op.f("feed_pkey")),
        schema="ingest",
    )
    op.create_table(
        "feed_consumers",
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("cursor", sa.BigInteger(), nullable=False),
        sa.PrimaryKeyConstraint("name", name=op.f("feed_consumers_pkey")),
        schema="ingest",
    )
    op.create_table(
        "feed_counter",
        sa.Column("id", sa.Integer(), autoincrement=False, nullable=False),
        sa.Column("cursor", sa.BigInteger(), nullable=False),
        sa.Column("commits", sa.BigInteger(), nullable=False),
        sa.CheckConstraint("id = 1", name=op.f("feed_counter_one_row")),
        sa.PrimaryKeyConstraint("id", name=op.f("feed_counter_pkey")),
        schema="ingest",
    )
    op.create_table(
        "file_changes",
        sa.Column("commit_id", sa.BigInteger(), autoincrement=False, nullable=False),
        sa.Column("path_id", sa.BigInteger(), nullable=False),
        sa.Column("position", sa.Integer(), autoincrement=False, nullable=False),
        sa.Column("change", CHANGE, nullable=False),
        sa.Column("old_mode", sa.Integer(), nullable=True),
        sa.Column("new_mode", sa.Integer(), nullable=True),
        sa.Column("similarity", sa.Integer(), nullable=True),
        sa.Column("lines_added", sa.Integer(), nullable=True),
        sa.Column("lines_deleted", sa.Integer(), nullable=True),
        sa.Column("old_id", sa.LargeBinary(), nullable=True),
        sa.Column("new_id", sa.LargeBinary(), nullable=True),
        sa.Column("source_path", sa.Text(), nullable=True),
        sa.CheckConstraint(
            "(source_path IS NOT NULL) = (change IN ('rename', 'copy'))",
            name=op.f("file_changes_source_path"),
        ),
        sa.PrimaryKeyConstraint("commit_id", "position", name=op.f("file_changes_pkey")),
        schema="ingest",
    )
    op.create_index(op.f("file_changes_path_id"), "file_changes", ["path_id"], schema="ingest")
    op.create_index(
        op.f("file_changes_source_path"),
        "file_changes",
        ["source_path"],
        schema="ingest",
        postgresql_using="spgist",
        postgresql_where=sa.text("source_path IS NOT NULL"),
    )
    op.create_index(
        "file_changes_submodules",
        "file_changes",
        ["commit_id"],
        schema="ingest",
        postgresql_where=sa.text("old_mode = 57344 OR new_mode = 57344"),
    )
    op.create_table(
        "jobs",
        sa.Column("id", sa.BigInteger(), sa.Identity(always=False), nullable=False),
        sa.Column("kind", sa.Text(), nullable=False),
        sa.Column("repository_id", sa.Integer(), nullable=False),
        sa.Column("host", sa.Text(), nullable=False),
        sa.Column("revision", sa.Text(collation="C"), nullable=False),
        sa.Column("target", sa.Text(), nullable=True),
        sa.Column(
            "options", postgresql.JSONB(astext_type=sa.Text()), server_default="{}", nullable=False
        ),
        sa.Column("wanted", postgresql.ARRAY(sa.Text(collation="C")), nullable=True),
        sa.Column(
            "progress", postgresql.JSONB(astext_type=sa.Text()), server_default="{}", nullable=False
        ),
        sa.Column("stage", sa.Text(), server_default="fetch", nullable=False),
        sa.Column("state", sa.Text(), server_default="queued", nullable=False),
        sa.Column("priority", sa.SmallInteger(), nullable=False),
        sa.Column("patient", sa.Boolean(), server_default="true", nullable=False),
        sa.Column("attempts", sa.Integer(), server_default="0", nullable=False),
        sa.Column("run_at", sa.DateTime(timezone=True), nullable=True),
        sa.Column("worker_id", sa.Uuid(), nullable=True),
        sa.Column("claim", sa.BigInteger(), nullable=True),
        sa.Column("size", sa.Integer(), server_default="0", nullable=False),
        sa.Column("parent_id", sa.BigInteger(), nullable=True),
        sa.Column("blocked_by", sa.BigInteger(), nullable=True),
        sa.Column("submission", sa.Uuid(), nullable=True),
        sa.Column("commits", sa.BigInteger(), server_default="0", nullable=False),
        sa.Column("added", sa.BigInteger(), server_default="0", nullable=False),
        sa.Column("note", sa.Text(), nullable=True),
        sa.Column("error", sa.Text(), nullable=True),
        sa.Column(
            "created_at",
            sa.DateTime(timezone=True),
            server_default=sa.text("now()"),
            nullable=False,
        ),
        sa.Column("finished_at", sa.DateTime(timezone=True), nullable=True),
        sa.CheckConstraint("(state = 'running') = (worker_id IS NOT NULL)", name=op.f("jobs_held")),
        sa.CheckConstraint(
            "(state IN ('queued', 'running', 'delayed', 'waiting')) = (finished_at IS NULL)",
            name=op.f("jobs_finished"),
        ),
        sa.CheckConstraint("stage IN ('fetch', 'parse', 'store')", name=op.f("jobs_stage")),
        sa.CheckConstraint("state <> 'delayed' OR run_at IS NOT NULL", name=op.f("jobs_due")),
        sa.CheckConstraint("state <> 'failed' OR error IS NOT NULL", name=op.f("jobs_cause")),
        sa.CheckConstraint(
            "state IN ('queued', 'running', 'delayed', 'waiting') "
            "OR state IN ('done', 'failed', 'replaced')",
            name=op.f("jobs_state"),
        ),
        sa.PrimaryKeyConstraint("id", name=op.f("jobs_pkey")),
        schema="ingest",
    )
    op.create_index(
        "jobs_blocked",
        "jobs",
        ["blocked_by"],
        schema="ingest",
        postgresql_where=sa.text("state = 'waiting'"),
    )
    op.create_index(
        "jobs_children",
        "jobs",
        ["parent_id", "state"],
        schema="ingest",
        postgresql_where=sa.text("parent_id IS NOT NULL"),
    )
    op.create_index(
        "jobs_delayed",
        "jobs",
        ["run_at"],
        schema="ingest",
        postgresql_where=sa.text("state = 'delayed'"),
    )
    op.create_index(
        "jobs_failed",
        "jobs",
        ["repository_id", "kind", "revision"],
        schema="ingest",
        postgresql_where=sa.text("state = 'failed'"),
    )
    op.create_index(
        "jobs_open",
        "jobs",
        ["repository_id", "kind", "revision"],
        schema="ingest",
        postgresql_where=sa.text("state IN ('queued', 'running', 'delayed', 'waiting')"),
    )
    op.create_index(
        "jobs_prunable",
        "jobs",
        ["finished_at"],
        schema="ingest",
        postgresql_where=sa.text("state IN ('done', 'replaced')"),
    )
    op.create_index(
        "jobs_running",
        "jobs",
        ["stage", "host"],
        schema="ingest",
        postgresql_where=sa.text("state = 'running'"),
    )
    op.create_index(
        "jobs_staged",
        "jobs",
        ["stage", "priority", "id"],
        schema="ingest",
        postgresql_where=sa.text("state = 'queued' AND stage <> 'fetch'"),
    )
    op.create_index(
        "jobs_submitted",
        "jobs",
        ["submission", "state"],
        schema="ingest",
        postgresql_where=sa.text("submission IS NOT NULL"),
    )
    op.create_index(
        "jobs_to_fetch",
        "jobs",
        ["host", "priority", "repository_id", "id"],
        schema="ingest",
        postgresql_where=sa.text("state = 'queued' AND stage = 'fetch'"),
    )
    op.create_table(
        "mainline",
        sa.Column("commit_id", sa.BigInteger(), autoincrement=False, nullable=False),
        sa.Column("repository_id", sa.Integer(), autoincrement=False, nullable=False),
        sa.Column("place", sa.BigInteger(), nullable=False),
        sa.Column("clock", sa.BigInteger(), nullable=False),
        sa.PrimaryKeyConstraint("commit_id", "repository_id", name=op.f("mainline_pkey")),
        schema="ingest",
    )
    op.create_index(
        op.f("mainline_repository_id_place"),
        "mainline",
        ["repository_id", "place"],
        schema="ingest",
    )
    op.create_table(
        "merge_changes",
        sa.Column("commit_id", sa.BigInteger(), autoincrement=False, nullable=False),
        sa.Column("position", sa.Integer(), autoincrement=False, nullable=False),
        sa.Column("change", CHANGE, nullable=False),
        sa.Column("lines_added", sa.Integer(), nullable=True),
        sa.Column("lines_deleted", sa.Integer(), nullable=True),
        sa.Column("path", sa.Text(), nullable=False),
        sa.Column("source_path", sa.Text(), nullable=True),
        sa.PrimaryKeyConstraint("commit_id", "position", name=op.f("merge_changes_pkey")),
        schema="ingest",
    )
    op.create_index(
        op.f("merge_changes_path"),
        "merge_changes",
        ["path"],
        schema="ingest",
        postgresql_using="spgist",
    )
    op.create_table(
        "minute_tallies",
        sa.Column("minute", sa.DateTime(timezone=True), nullable=False),
        sa.Column("commits", sa.BigInteger(), nullable=False),
        sa.PrimaryKeyConstraint("minute", name=op.f("minute_tallies_pkey")),
        schema="ingest",
    )
    op.create_table(
        "processes",
        sa.Column("id", sa.Uuid(), nullable=False),
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("roles", postgresql.ARRAY(sa.Text(collation="C")), nullable=False),
        sa.Column("expires_at", sa.DateTime(timezone=True), nullable=False),
        sa.PrimaryKeyConstraint("id", name=op.f("processes_pkey")),
        schema="ingest",
    )
    op.create_table(
        "repositories",
        sa.Column("id", sa.Integer(), sa.Identity(always=False), nullable=False),
        sa.Column("url", sa.Text(), nullable=False),
        sa.Column("host", sa.Text(), nullable=False),
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("default_branch", sa.Text(), nullable=True),
        sa.Column("last_crawled_at", sa.DateTime(timezone=True), nullable=True),
        sa.Column("crawl_job_id", sa.BigInteger(), nullable=True),
        sa.PrimaryKeyConstraint("id", name=op.f("repositories_pkey")),
        sa.UniqueConstraint("url", name=op.f("repositories_url_key")),
        schema="ingest",
    )
    op.create_index(op.f("repositories_name"), "repositories", ["name"], schema="ingest")
    op.create_table(
        "repository_commits",
        sa.Column("commit_id", sa.BigInteger(), autoincrement=False, nullable=False),
        sa.Column("repository_id", sa.Integer(), autoincrement=False, nullable=False),
        sa.PrimaryKeyConstraint("commit_id", "repository_id", name=op.f("repository_commits_pkey")),
        schema="ingest",
    )
    op.create_index(
        op.f("repository_commits_repository_id_commit_id"),
        "repository_commits",
        ["repository_id", "commit_id"],
        schema="ingest",
    )
    op.create_table(
        "repository_tallies",
        sa.Column("repository_id", sa.Integer(), autoincrement=False, nullable=False),
        sa.Column("commits", sa.BigInteger(), nullable=False),
        sa.PrimaryKeyConstraint("repository_id", name=op.f("repository_tallies_pkey")),
        schema="ingest",
    )
    op.create_table(
        "trailers",
        sa.Column("commit_id", sa.BigInteger(), autoincrement=False, nullable=False),
        sa.Column("position", sa.Integer(), autoincrement=False, nullable=False),
        sa.Column("key", sa.Text(), nullable=False),
        sa.Column("value", sa.Text(), nullable=False),
        sa.PrimaryKeyConstraint("commit_id", "position", name=op.f("trailers_pkey")),
        schema="ingest",
    )
    op.create_index(
        op.f("trailers_key"),
        "trailers",
        ["key"],
        schema="ingest",
        postgresql_ops={"key": "text_pattern_ops"},
        postgresql_where=sa.text("octet_length(key) <= 1000"),
    )
    op.create_index(
        "trailers_long_key",
        "trailers",
        ["key"],
        schema="ingest",
        postgresql_using="spgist",
        postgresql_where=sa.text("octet_length(key) > 1000"),
    )
    op.create_index(
        op.f("trailers_value"), "trailers", ["value"], schema="ingest", postgresql_using="spgist"
    )
    op.create_table(
        "wakeups",
        sa.Column("id", sa.BigInteger(), sa.Identity(always=False), nullable=False),
        sa.Column("job_id", sa.BigInteger(), nullable=False),
        sa.PrimaryKeyConstraint("id", name=op.f("wakeups_pkey")),
        schema="ingest",
    )
    op.create_table(
        "walked",
        sa.Column("repository_id", sa.Integer(), autoincrement=False, nullable=False),
        sa.Column("sha", sa.Text(collation="C"), nullable=False),
        sa.PrimaryKeyConstraint("repository_id", "sha", name=op.f("walked_pkey")),
        schema="ingest",
    )
    op.create_table(
        "watches",
        sa.Column("id", sa.Integer(), sa.Identity(always=False), nullable=False),
        sa.Column("url", sa.Text(), nullable=False),
        sa.Column("all_repos", sa.Boolean(), nullable=False),
        sa.Column("options", postgresql.JSONB(astext_type=sa.Text()), nullable=False),
        sa.Column("every", sa.Interval(), nullable=True),
        sa.Column("cron", sa.Text(), nullable=True),
        sa.Column(
            "next_run_at",
            sa.DateTime(timezone=True),
            server_default=sa.text("now()"),
            nullable=False,
        ),
        sa.Column("job_id", sa.BigInteger(), nullable=True),
        sa.Column("last_success_at", sa.DateTime(timezone=True), nullable=True),
        sa.Column("last_error", sa.Text(), nullable=True),
        sa.Column(
            "created_at",
            sa.DateTime(timezone=True),
            server_default=sa.text("now()"),
            nullable=False,
        ),
        sa.CheckConstraint("(every IS NULL) <> (cron IS NULL)", name=op.f("watches_one_schedule")),
        sa.PrimaryKeyConstraint("id", name=op.f("watches_pkey")),
        sa.UniqueConstraint("url", name=op.f("watches_url_key")),
        schema="ingest",
    )
    op.create_index(op.f("watches_next_run_at"), "watches", ["next_run_at"], schema="ingest")
    op.create_table(
        "frontier",
        sa.Column("repository_id", sa.Integer(), nullable=False),
        sa.Column("sha", sa.Text(collation="C"), nullable=False),
        sa.Column("crawl_job_id", sa.BigInteger(), nullable=True),
        sa.Column("parked", sa.Boolean(), server_default="false", nullable=False),
        sa.Column("rank", sa.SmallInteger(), nullable=False),
        sa.Column("origin", sa.Text(collation="C"), nullable=True),
        sa.Column("base", sa.Text(collation="C"), nullable=True),
        sa.Column("tag", sa.Text(), nullable=True),
        sa.Column("time", sa.BigInteger(), nullable=True),
        sa.ForeignKeyConstraint(
            ["repository_id"], ["ingest.repositories.id"], name=op.f("frontier_repository_id_fkey")
        ),
        sa.PrimaryKeyConstraint("repository_id", "sha", name=op.f("frontier_pkey")),
        schema="ingest",
    )
    op.create_index(
        op.f("frontier_crawl_job_id_parked_rank"),
        "frontier",
        ["crawl_job_id", "parked", "rank"],
        schema="ingest",
    )
    op.create_table(
        "paths",
        sa.Column("id", sa.BigInteger(), sa.Identity(always=False), nullable=False),
        sa.Column("path", sa.Text(), nullable=False),
        sa.PrimaryKeyConstraint("id", name=op.f("paths_pkey")),
        schema="ingest",
    )
    op.create_index(
        op.f("paths_path"), "paths", ["path"], schema="ingest", postgresql_using="spgist"
    )
    op.create_table(
        "peeled",
        sa.Column("repository_id", sa.Integer(), nullable=False),
        sa.Column("object", sa.Text(collation="C"), nullable=False),
        sa.Column("sha", sa.Text(collation="C"), nullable=True),
        sa.ForeignKeyConstraint(
            ["repository_id"], ["ingest.repositories.id"], name=op.f("peeled_repository_id_fkey")
        ),
        sa.PrimaryKeyConstraint("repository_id", "object", name=op.f("peeled_pkey")),
        schema="ingest",
    )
    op.create_table(
        "pending_refs",
        sa.Column("repository_id", sa.Integer(), nullable=False),
        sa.Column("name", sa.Text(collation="C"), nullable=False),
        sa.Column("sha", sa.Text(collation="C"), nullable=True),
        sa.ForeignKeyConstraint(
            ["repository_id"],
            ["ingest.repositories.id"],
            name=op.f("pending_refs_repository_id_fkey"),
        ),
        sa.PrimaryKeyConstraint("repository_id", "name", name=op.f("pending_refs_pkey")),
        schema="ingest",
    )
    op.create_table(
        "ranges",
        sa.Column("job_id", sa.BigInteger(), autoincrement=False, nullable=False),
        sa.Column("repository_id", sa.Integer(), nullable=False),
        sa.Column("old_name", sa.Text(), nullable=False),
        sa.Column("new_name", sa.Text(), nullable=False),
        sa.Column("old_sha", sa.Text(collation="C"), nullable=False),
        sa.Column("new_sha", sa.Text(collation="C"), nullable=False),
        sa.Column(
            "resolved_at",
            sa.DateTime(timezone=True),
            server_default=sa.text("now()"),
            nullable=False,
        ),
        sa.Column("listed", sa.Boolean(), server_default="false", nullable=False),
        sa.ForeignKeyConstraint(
            ["repository_id"], ["ingest.repositories.id"], name=op.f("ranges_repository_id_fkey")
        ),
        sa.PrimaryKeyConstraint("job_id", name=op.f("ranges_pkey")),
        schema="ingest",
    )
    op.create_index(op.f("ranges_new_sha"), "ranges", ["new_sha"], schema="ingest")
    op.create_index(
        op.f("ranges_repository_id_new_name"),
        "ranges",
        ["repository_id", "new_name"],
        schema="ingest",
    )
    op.create_table(
        "ref_updates",
        sa.Column("id", sa.BigInteger(), sa.Identity(always=False), nullable=False),
        sa.Column("repository_id", sa.Integer(), nullable=False),
        sa.Column("name", sa.Text(collation="C"), nullable=False),
        sa.Column("old_sha", sa.Text(collation="C"), nullable=True),
        sa.Column("new_sha", sa.Text(collation="C"), nullable=True),
        sa.Column("kind", sa.Text(), nullable=True),
        sa.Column(
            "seen_at", sa.DateTime(timezone=True), server_default=sa.text("now()"), nullable=False
        ),
        sa.CheckConstraint(
            "kind IN ('create', 'fast-forward', 'force', 'delete')", name=op.f("ref_updates_kind")
        ),
        sa.CheckConstraint("old_sha IS DISTINCT FROM new_sha", name=op.f("ref_updates_moved")),
        sa.ForeignKeyConstraint(
            ["repository_id"],
            ["ingest.repositories.id"],
            name=op.f("ref_updates_repository_id_fkey"),
        ),
        sa.PrimaryKeyConstraint("id", name=op.f("ref_updates_pkey")),
        schema="ingest",
    )
    op.create_index(
        op.f("ref_updates_repository_id_name"),
        "ref_updates",
        ["repository_id", "name"],
        schema="ingest",
    )
    op.create_table(
        "refs",
        sa.Column("repository_id", sa.Integer(), nullable=False),
        sa.Column("name", sa.Text(collation="C"), nullable=False),
        sa.Column("sha", sa.Text(collation="C"), nullable=False),
        sa.Column("history_complete", sa.Boolean(), nullable=False),
        sa.ForeignKeyConstraint(
            ["repository_id"], ["ingest.repositories.id"], name=op.f("refs_repository_id_fkey")
        ),
        sa.PrimaryKeyConstraint("repository_id", "name", name=op.f("refs_pkey")),
        schema="ingest",
    )
    op.create_index(op.f("refs_sha"), "refs", ["sha"], schema="ingest")
    op.create_table(
        "scouting",
        sa.Column("repository_id", sa.Integer(), nullable=False),
        sa.Column("job_id", sa.BigInteger(), nullable=True),
        sa.Column("size", sa.Integer(), nullable=False),
        sa.Column("misses", sa.Integer(), nullable=False),
        sa.Column("rest", sa.Integer(), nullable=False),
        sa.ForeignKeyConstraint(
            ["repository_id"], ["ingest.repositories.id"], name=op.f("scouting_repository_id_fkey")
        ),
        sa.PrimaryKeyConstraint("repository_id", name=op.f("scouting_pkey")),
        schema="ingest",
    )
    op.create_table(
        "staging",
        sa.Column("job_id", sa.BigInteger(), nullable=False),
        sa.Column("data", sa.LargeBinary(), nullable=False),
        sa.ForeignKeyConstraint(
            ["job_id"], ["ingest.jobs.id"], name=op.f("staging_job_id_fkey"), ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("job_id", name=op.f("staging_pkey")),
        schema="ingest",
    )
    op.create_table(
        "range_commits",
        sa.Column("job_id", sa.BigInteger(), nullable=False),
        sa.Column("sha", sa.Text(collation="C"), nullable=False),
        sa.ForeignKeyConstraint(
            ["job_id"],
            ["ingest.ranges.job_id"],
            name=op.f("range_commits_job_id_fkey"),
            ondelete="CASCADE",
        ),
        sa.PrimaryKeyConstraint("job_id", "sha", name=op.f("range_commits_pkey")),
        schema="ingest",
    )
    op.execute("INSERT INTO ingest.feed_counter (id, cursor, commits) VALUES (1, 0, 0)")
    # Bodies are compressed already.
    op.execute("ALTER TABLE ingest.staging ALTER data SET STORAGE EXTERNAL")
    # No query can filter on these, and their statistics are the dearest to gather.
    op.execute("ALTER TABLE ingest.jobs ALTER wanted SET STATISTICS 0")
    op.execute(
        "ALTER TABLE ingest.file_changes "
        "ALTER old_id SET STATISTICS 0, ALTER new_id SET STATISTICS 0"
    )
    # Dead rows at the head of a queue slow every claim, however large the table is.
    for table in ("jobs", "staging", "wakeups", "frontier"):
        op.execute(
            f"ALTER TABLE ingest.{table} SET (autovacuum_vacuum_scale_factor = 0.01, "
            "autovacuum_vacuum_threshold = 2000, autovacuum_vacuum_cost_delay = 0)"
        )
