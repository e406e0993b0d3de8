CREATE TABLE ingest.commit_names (
    commit_id bigint NOT NULL,
    position integer NOT NULL,
    kind text NOT NULL,
    name text COLLATE "C" NOT NULL,
    CONSTRAINT commit_names_pkey PRIMARY KEY (commit_id, position),
    CONSTRAINT commit_names_kind CHECK (kind IN ('own', 'revert', 'reland', 'cherry-pick'))
);
CREATE INDEX commit_names_name ON ingest.commit_names (name);

CREATE TABLE ingest.revert_checksums (
    commit_id bigint NOT NULL,
    checksum bigint NOT NULL,
    CONSTRAINT revert_checksums_pkey PRIMARY KEY (commit_id)
);
CREATE INDEX revert_checksums_checksum ON ingest.revert_checksums (checksum);

CREATE INDEX commits_subject_start ON ingest.commits ("left"(subject COLLATE "C", 40));

CREATE TABLE ingest.rederive_due (
    id integer NOT NULL,
    CONSTRAINT rederive_due_pkey PRIMARY KEY (id),
    CONSTRAINT rederive_due_one_row CHECK (id = 1)
);
INSERT INTO ingest.rederive_due SELECT 1 WHERE EXISTS (SELECT FROM ingest.commits);

CREATE INDEX commit_bugs_number
    ON ingest.commit_bugs ("substring"(bug, '([0-9]{1,11})(?:#c[a-z]*[0-9]+)?[^0-9]*$'));
