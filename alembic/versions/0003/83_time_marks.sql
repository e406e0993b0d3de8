CREATE TABLE ingest.time_marks (at timestamp with time zone PRIMARY KEY);
