CREATE TABLE ingest.shortcuts (
    repository_id int,
    sha text COLLATE "C",
    ancestor text COLLATE "C" NOT NULL,
    PRIMARY KEY (repository_id, sha)
);

CREATE TABLE ingest.patch_plans (
    repository_id int PRIMARY KEY REFERENCES ingest.repositories,
    scope text NOT NULL,
    commits bigint NOT NULL,
    job_ids bigint[] NOT NULL
);
CREATE TABLE ingest.planned_commits (
    repository_id int,
    sha text COLLATE "C",
    settled boolean NOT NULL,
    PRIMARY KEY (repository_id, sha)
);
CREATE INDEX planned_commits_unsettled ON ingest.planned_commits (repository_id) WHERE NOT settled;
