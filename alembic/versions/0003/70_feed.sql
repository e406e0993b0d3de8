ALTER TABLE ingest.feed_consumers
    ADD COLUMN repository_id integer NOT NULL DEFAULT 0,
    DROP CONSTRAINT feed_consumers_pkey,
    ADD CONSTRAINT feed_consumers_pkey PRIMARY KEY (name, repository_id);
