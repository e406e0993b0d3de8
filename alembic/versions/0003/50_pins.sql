-- Pins, and what became of following them. models/pins.py explains each table.

CREATE TABLE ingest.pin_files (
    blob TEXT COLLATE "C" NOT NULL,
    syntax TEXT NOT NULL,
    content JSONB NOT NULL,
    CONSTRAINT pin_files_pkey PRIMARY KEY (blob, syntax)
);

CREATE TABLE ingest.pin_trees (
    repository_id INTEGER NOT NULL,
    sha TEXT COLLATE "C" NOT NULL,
    recursive BOOLEAN NOT NULL,
    layout JSONB NOT NULL,
    CONSTRAINT pin_trees_pkey PRIMARY KEY (repository_id, sha),
    CONSTRAINT pin_trees_repository_id_fkey FOREIGN KEY(repository_id)
        REFERENCES ingest.repositories (id) ON DELETE CASCADE
);

CREATE TABLE ingest.pin_sets (
    repository_id INTEGER NOT NULL,
    digest BYTEA NOT NULL,
    layout JSONB NOT NULL,
    content JSONB NOT NULL,
    CONSTRAINT pin_sets_pkey PRIMARY KEY (repository_id, digest),
    CONSTRAINT pin_sets_repository_id_fkey FOREIGN KEY(repository_id)
        REFERENCES ingest.repositories (id) ON DELETE CASCADE
);

CREATE TABLE ingest.commit_pins (
    repository_id INTEGER NOT NULL,
    sha TEXT COLLATE "C" NOT NULL,
    digest BYTEA NOT NULL,
    compared BOOLEAN DEFAULT 'false' NOT NULL,
    opened BOOLEAN DEFAULT 'false' NOT NULL,
    CONSTRAINT commit_pins_pkey PRIMARY KEY (repository_id, sha),
    CONSTRAINT commit_pins_repository_id_fkey FOREIGN KEY(repository_id)
        REFERENCES ingest.repositories (id) ON DELETE CASCADE
);

CREATE TABLE ingest.pin_moves (
    repository_id INTEGER NOT NULL,
    sha TEXT COLLATE "C" NOT NULL,
    position INTEGER NOT NULL,
    path TEXT NOT NULL,
    old_path TEXT NOT NULL,
    url TEXT,
    old_revision TEXT,
    new_revision TEXT,
    source TEXT NOT NULL,
    CONSTRAINT pin_moves_pkey PRIMARY KEY (repository_id, sha, position),
    CONSTRAINT pin_moves_repository_id_fkey FOREIGN KEY(repository_id)
        REFERENCES ingest.repositories (id) ON DELETE CASCADE
);

CREATE TABLE ingest.pinned_revisions (
    repository_id INTEGER NOT NULL,
    key BYTEA NOT NULL,
    sha TEXT COLLATE "C" NOT NULL,
    CONSTRAINT pinned_revisions_pkey PRIMARY KEY (repository_id, key),
    CONSTRAINT pinned_revisions_repository_id_fkey FOREIGN KEY(repository_id)
        REFERENCES ingest.repositories (id) ON DELETE CASCADE
);

CREATE TABLE ingest.dependency_urls (
    repository_id INTEGER NOT NULL,
    key BYTEA NOT NULL,
    followed TEXT,
    problem TEXT,
    seen_at TIMESTAMP WITH TIME ZONE DEFAULT now() NOT NULL,
    CONSTRAINT dependency_urls_pkey PRIMARY KEY (repository_id, key),
    CONSTRAINT dependency_urls_repository_id_fkey FOREIGN KEY(repository_id)
        REFERENCES ingest.repositories (id) ON DELETE CASCADE
);

CREATE TABLE ingest.dependency_problems (
    repository_id INTEGER NOT NULL,
    key BYTEA NOT NULL,
    problem TEXT NOT NULL,
    seen_at TIMESTAMP WITH TIME ZONE DEFAULT now() NOT NULL,
    CONSTRAINT dependency_problems_pkey PRIMARY KEY (repository_id, key),
    CONSTRAINT dependency_problems_repository_id_fkey FOREIGN KEY(repository_id)
        REFERENCES ingest.repositories (id) ON DELETE CASCADE
);
