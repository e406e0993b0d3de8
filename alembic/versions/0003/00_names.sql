ALTER FUNCTION ingest.summit RENAME TO highest_place;
DROP FUNCTION ingest.children;
DROP FUNCTION ingest.sorted_walk;  -- it gains an argument
