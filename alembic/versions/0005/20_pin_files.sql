-- A redirect loop was once stored as "larger than the limit". All that rests on such a verdict is
-- worked out again when it is next needed: the pins, the moves to and from them, and a watch's marks.
CREATE TEMPORARY TABLE misjudged AS
SELECT repository_id, digest, sha
FROM ingest.pin_sets LEFT JOIN ingest.commit_pins USING (repository_id, digest)
WHERE content ->> 'problems' LIKE '%is larger than the limit%';

DELETE FROM ingest.pin_sets WHERE (repository_id, digest) IN (SELECT repository_id, digest FROM misjudged);
DELETE FROM ingest.commit_pins WHERE (repository_id, sha) IN (SELECT repository_id, sha FROM misjudged);
INSERT INTO misjudged
SELECT m.repository_id, NULL, c.sha FROM misjudged m JOIN ingest.commits c ON c.parents[1] = m.sha;
DELETE FROM ingest.pin_moves WHERE (repository_id, sha) IN (SELECT repository_id, sha FROM misjudged);
UPDATE ingest.commit_pins
SET opened = false, compared = compared AND (repository_id, sha) NOT IN (
    SELECT repository_id, sha FROM misjudged WHERE sha IS NOT NULL)
WHERE repository_id IN (SELECT repository_id FROM misjudged);
DROP TABLE misjudged;  -- a restore may migrate twice in one transaction

-- The parsed files only spare requests, and do not say which repository they came from.
TRUNCATE ingest.pin_files;
ALTER TABLE ingest.pin_files
    ADD repository_id integer NOT NULL,
    ADD CONSTRAINT pin_files_repository_id_fkey
        FOREIGN KEY (repository_id) REFERENCES ingest.repositories ON DELETE CASCADE,
    DROP CONSTRAINT pin_files_pkey,
    ADD CONSTRAINT pin_files_pkey PRIMARY KEY (repository_id, blob, syntax);
CREATE INDEX pin_files_blob ON ingest.pin_files (blob);

-- Jobs under way ask again for the files that they had been brought.
UPDATE ingest.jobs SET progress = progress - 'asked'
WHERE finished_at IS NULL AND progress ? 'asked';
