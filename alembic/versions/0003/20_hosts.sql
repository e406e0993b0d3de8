CREATE TABLE ingest.log_sizes (
    host text,
    with_files boolean,
    size int NOT NULL,
    PRIMARY KEY (host, with_files)
);

CREATE TABLE ingest.zone_witnesses (
    repository_id int REFERENCES ingest.repositories ON DELETE CASCADE,
    month int,
    sha text COLLATE "C" NOT NULL,
    seconds bigint NOT NULL,
    checked_at timestamptz NOT NULL DEFAULT now(),
    PRIMARY KEY (repository_id, month)
);

ALTER TABLE ingest.awaited_commits ADD samples text[] COLLATE "C" NOT NULL DEFAULT '{}';
ALTER TABLE ingest.peeled ADD expires_at timestamptz;
ALTER TABLE ingest.commits ADD patch_refusals smallint, ADD patch_due_at timestamptz;
CREATE INDEX commits_refused_patches ON ingest.commits (id) WHERE patch = 'refused';
CREATE INDEX jobs_in_trouble ON ingest.jobs (host) WHERE error IS NOT NULL AND finished_at IS NULL;
