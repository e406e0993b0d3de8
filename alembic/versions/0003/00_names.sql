ALTER FUNCTION ingest.summit RENAME TO highest_place;
