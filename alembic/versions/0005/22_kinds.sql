UPDATE ingest.jobs SET kind = CASE kind WHEN 'dependency' THEN 'dependency range' ELSE 'rolls' END
WHERE kind IN ('dependency', 'dependencies');
