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

CREATE OR REPLACE VIEW git.repositories AS
SELECT url, host, name, default_branch,
       (SELECT last_crawled_at FROM ingest.crawl_states
        WHERE repository_id = r.id ORDER BY version DESC LIMIT 1) AS last_crawled_at
FROM ingest.repositories r;
ALTER TABLE ingest.repositories DROP crawl_job_id, DROP last_crawled_at;
