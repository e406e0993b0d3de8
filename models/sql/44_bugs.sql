-- One spelling for one bug. docs/reference/messages.md has the table.
CREATE OR REPLACE FUNCTION git.bug_key(bug text) RETURNS text
LANGUAGE plpgsql IMMUTABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    key text COLLATE "C" := lower(btrim(bug, E' \t\r\n') COLLATE "C");
    rule text[];
BEGIN
    IF key ~ '/' THEN
        key := regexp_replace(key, '^(https?://)?(www\.)?|#c(omment)?[0-9]+$|/$', '', 'g');
        key := regexp_replace(key, '^.*[/=](?=(cve-[0-9]{4}-[0-9]+|ghsa(-\w{4}){3})$)', '');
        FOREACH rule SLICE 1 IN ARRAY ARRAY[
            ['^(bugs\.chromium\.org|code\.google\.com)/p/([\w-]+)/issues/detail\?id=', '\2:'],
            ['^crbug(\.com)?/([a-z][\w-]*)/', '\2:'],
            ['^(b|crbug(\.com)?|(issuetracker|b\.corp|buganizer\.corp)\.google\.com'
             '|(g-)?issues\.[a-z]+\.(org|dev))/(u/[0-9]/)?(issues?/)?', ''],
            ['^anglebug(\.com)?/', 'angleproject:'],
            ['^skbug\.com/', 'skia:'],
            ['^(fxb|fxbug\.dev)/', 'fuchsia:'],
            ['^(go\.dev|golang\.org)/issues?/', 'golang/go#'],
            ['^github\.com/([\w.-]+/[\w.-]+)/issues/', '\1#'],
            ['^phabricator\.wikimedia\.org/t', 't']
        ] LOOP
            key := regexp_replace(key, rule[1] || '(?=[0-9]+$)', rule[2]);
        END LOOP;
    END IF;
    IF key ~ '^[\w-]+:[ #]?[0-9]+$' THEN
        -- Google's projects now share one tracker, whose numbers have eight digits or more.
        RETURN regexp_replace(regexp_replace(key, ':[ #]', ':'),
                              '^(b|chromium|crbug):|^[\w-]+:(?=[0-9]{8})', '');
    END IF;
    RETURN CASE WHEN key ~ '^(t|[a-z][a-z0-9]+-|cve-[0-9]+-)[0-9]+$' THEN upper(key)
                ELSE regexp_replace(key, '^ghsa-', 'GHSA-') END;
END $$;

COMMENT ON FUNCTION git.bug_key IS 'One spelling for a bug, however a message wrote it.';

-- Every spelling of a bug ends in the same number, which is what the index holds.
CREATE OR REPLACE FUNCTION git.bug_mentions(bug text) RETURNS SETOF git.commit_bugs
LANGUAGE sql STABLE STRICT SECURITY DEFINER
SET search_path = pg_catalog, pg_temp :keep_to_indexes AS $$
    SELECT (SELECT c.sha FROM ingest.commits c WHERE c.id = b.commit_id), b.bug, b.fixes
    FROM ingest.commit_bugs b, git.bug_key($1 COLLATE "default") key
    WHERE substring(b.bug, '([0-9]{1,11})(?:#c[a-z]*[0-9]+)?[^0-9]*$')
        = substring(key, '([0-9]{1,11})[^0-9]*$')
      AND git.bug_key(b.bug) = key
    UNION ALL  -- a GHSA ID may have no digit
    SELECT (SELECT c.sha FROM ingest.commits c WHERE c.id = b.commit_id), b.bug, b.fixes
    FROM ingest.commit_bugs b, git.bug_key($1 COLLATE "default") key
    WHERE key !~ '[0-9]' AND substring(b.bug, '([0-9]{1,11})(?:#c[a-z]*[0-9]+)?[^0-9]*$') IS NULL
      AND git.bug_key(b.bug) = key
$$;

COMMENT ON FUNCTION git.bug_mentions IS
    'The rows of git.commit_bugs that mean this bug, in any spelling.';
