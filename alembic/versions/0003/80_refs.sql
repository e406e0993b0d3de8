CREATE INDEX refs_incomplete ON ingest.refs (repository_id) WHERE NOT history_complete;
