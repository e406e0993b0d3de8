CREATE INDEX paths_whole ON ingest.paths USING hash (path);
