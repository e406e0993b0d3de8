CREATE TABLE ingest.crawl_states (
    repository_id int,
    version bigint DEFAULT '0',
    job_id bigint,
    crawled_with jsonb,
    last_crawled_at timestamptz,
    PRIMARY KEY (repository_id, version)
);
INSERT INTO ingest.crawl_states (repository_id, job_id, last_crawled_at)
SELECT id, crawl_job_id, last_crawled_at FROM ingest.repositories
WHERE crawl_job_id IS NOT NULL OR last_crawled_at IS NOT NULL;

ALTER TABLE ingest.repositories DROP crawl_job_id, DROP last_crawled_at;
