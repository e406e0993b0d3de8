-- A redirect loop used to count as content past a limit. Whatever was given up for good is due
-- once more; a patch that really is too large costs one request.
UPDATE ingest.commits SET patch_due_at = NULL WHERE patch = 'refused' AND patch_due_at = 'infinity';
UPDATE ingest.jobs SET progress = progress - 'too_large' WHERE kind = 'patch' AND progress ? 'too_large';
UPDATE ingest.mailmaps SET tip = NULL WHERE problem IS NOT NULL;
