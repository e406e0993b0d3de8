-- A merge never has a list of files, so it lacks none.
CREATE OR REPLACE FUNCTION ingest.has_files(c ingest.commits) RETURNS boolean
LANGUAGE sql IMMUTABLE AS 'SELECT c.files_known OR cardinality(c.parents) > 1';

-- A whole commit has nothing left to fetch, patches aside.
CREATE OR REPLACE FUNCTION ingest.is_whole(c ingest.commits) RETURNS boolean
LANGUAGE sql IMMUTABLE AS 'SELECT c.times_exact AND ingest.has_files(c)';
