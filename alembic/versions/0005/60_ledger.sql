ALTER TABLE ingest.jobs RENAME patient TO background;

-- A cancelled job was `replaced`, and told apart by its error.
ALTER TABLE ingest.jobs DROP CONSTRAINT jobs_state;
DROP INDEX ingest.jobs_prunable;
UPDATE ingest.jobs SET state = 'cancelled' WHERE state = 'replaced' AND error ^@ 'Cancelled';
ALTER TABLE ingest.jobs ADD CONSTRAINT jobs_state CHECK (
    state IN ('queued', 'running', 'delayed', 'waiting')
    OR state IN ('done', 'failed', 'replaced', 'cancelled'));
CREATE INDEX jobs_prunable ON ingest.jobs (finished_at)
WHERE state IN ('done', 'replaced', 'cancelled');

-- Renamed fields of what jobs remember. In jsonb's text, a quote inside a string is escaped.
UPDATE ingest.jobs SET progress = replace(replace(replace(replace(progress::text,
    '"doubts": {', '"to_confirm": {'), '"doubtful": true', '"may_hold_extra": true'),
    '"portions": [', '"chunks": ['), '"thorough": true', '"all_pins": true')::jsonb
WHERE progress ?| '{doubts,doubtful,portions,level}';
