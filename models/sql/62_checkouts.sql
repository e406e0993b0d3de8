-- Where a dependency's own pins lie in the checkout, and what its parent has made of them.

-- Without the steps . and .., as far as it goes.
CREATE OR REPLACE FUNCTION ingest.plain_path(path text) RETURNS text LANGUAGE plpgsql IMMUTABLE STRICT
SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    kept text[] := '{}';
    step text;
BEGIN
    FOREACH step IN ARRAY string_to_array(path, '/') LOOP
        kept := CASE WHEN step IN ('', '.') THEN kept
                     WHEN step = '..' AND kept[cardinality(kept)] <> '..' THEN trim_array(kept, 1)
                     ELSE kept || step END;
    END LOOP;
    RETURN coalesce(nullif(array_to_string(kept, '/'), ''), '.');
END $$;

-- `prefix` is the parent's path and a slash, or empty at the top. Release 1.1 stored `rooted`.
CREATE OR REPLACE FUNCTION ingest.checkout_path(prefix text, path text, pin jsonb) RETURNS text
LANGUAGE sql IMMUTABLE
RETURN CASE WHEN pin ? 'at' THEN pin ->> 'at'
            WHEN prefix = '' OR pin ? 'rooted' AND path ^@ prefix THEN path
            ELSE ingest.plain_path(prefix || path) END;

CREATE OR REPLACE FUNCTION ingest.filled(template jsonb, variables jsonb) RETURNS text
LANGUAGE sql IMMUTABLE
RETURN (SELECT string_agg(coalesce(variables -> (part ->> 1) ->> 'text', part ->> 0), '' ORDER BY place)
        FROM jsonb_array_elements(template) WITH ORDINALITY t (part, place));

-- A pin at the URL@REVISION that its parent's variables have made of it.
CREATE OR REPLACE FUNCTION ingest.repinned(pin jsonb, address text) RETURNS jsonb LANGUAGE sql IMMUTABLE
RETURN (
    SELECT pin - '{revision,problem,label,floats}'::text[] || jsonb_strip_nulls(jsonb_build_object(
        'url', CASE WHEN url ~ '^[^/]+:' THEN regexp_replace(rtrim(url, '/'), '://.*@', '://') END,
        'revision', CASE WHEN is_id THEN lower(revision) WHEN is_name THEN revision END,
        'floats', CASE WHEN is_branch OR is_name AND NOT is_id AND NOT revision ^@ 'refs/' THEN true END,
        'problem', CASE WHEN is_branch THEN ingest.branch_problem(coalesce(revision, 'HEAD'))
                        WHEN NOT is_name THEN 'a variable of its parent pins it to no ID or tag' END))
    FROM coalesce(substring(address, '^(.*)@'), address) url,
        substring(address, '@(?:[^@]*:)?([^@:]+)$') revision,
        coalesce(revision ~ '^(HEAD$|origin/|refs/(?!tags/))', true) is_branch,
        LATERAL (SELECT revision ~* '^[0-9a-f]{7,40}$',
                        NOT is_branch AND revision ~ '^\w+([./+-]\w+)*$') k (is_id, is_name));

-- A dependency's pins as they count in its parent's checkout; NULL if they have not been read.
-- `scope` is 'all' at the top, and below it the `nested` of the parent's pin.
-- `via` is from ingest.handed_down.
CREATE OR REPLACE FUNCTION ingest.pins_via(repository int, sha text, scope text, prefix text, via jsonb)
RETURNS jsonb LANGUAGE plpgsql STABLE
SET search_path = pg_catalog, pg_temp :keep_to_indexes AS $$
DECLARE
    variables CONSTANT jsonb := via -> 'variables';
    top CONSTANT text := via ->> 'top';
    pins jsonb := ingest.pins_at(repository, sha);
BEGIN
    IF scope = 'all' OR pins IS NULL THEN
        RETURN pins;
    ELSIF via ? 'file' AND (pins -> 'instead' ? (via ->> 'file')) IS NOT TRUE THEN
        RETURN NULL;
    END IF;
    pins := ingest.pins_in(pins, via ->> 'file');
    RETURN pins || jsonb_build_object(
        'problems', (SELECT coalesce(jsonb_object_agg(p.key, p.value), '{}')
                     FROM jsonb_each(pins -> 'problems') p WHERE p.key IN (scope, 'gitlink')),
        'pins', (
            SELECT coalesce(jsonb_object_agg(p.key, CASE WHEN variables IS NULL THEN p.value ELSE
                CASE WHEN address <> ingest.filled(p.value -> 'address', '{}')
                     THEN ingest.repinned(p.value, address) ELSE p.value END
                || jsonb_build_object('at', CASE
                    WHEN place IS NULL THEN ingest.plain_path(prefix || p.key)
                    WHEN NOT p.value ? 'from_root' THEN ingest.plain_path(prefix || place)
                    WHEN rooted ^@ top THEN substr(rooted, length(top) + 1)
                    ELSE '../' || rooted END) END), '{}')
            FROM jsonb_each(pins -> 'pins') p, ingest.filled(p.value -> 'address', variables) address,
                ingest.filled(p.value -> 'place', variables) place,
                ingest.plain_path((via ->> 'root') || place) rooted
            WHERE (p.value ->> 'source' = scope OR p.value ? 'submodule')
              AND (variables @@ (p.value ->> 'unless')::jsonpath) IS NOT TRUE));
END $$;

-- What the dependency at `path` learns from a parent with these `pins`, which had learnt `via`:
-- variables, of which the highest parent's win; the file to read; the top repository's own folder;
-- and the root that its paths start from, unless they are relative.
CREATE OR REPLACE FUNCTION ingest.handed_down(via jsonb, pins jsonb, path text, pin jsonb) RETURNS jsonb
LANGUAGE sql IMMUTABLE
RETURN (
    SELECT jsonb_strip_nulls(jsonb_build_object(
        'file', pin -> 'file', 'top', top,
        'root', CASE WHEN pin ? 'from_root' THEN coalesce(via ->> 'root', '')
                     ELSE regexp_replace(ingest.plain_path(top || path), '[^/]*$', '') END,
        'variables', (
            -- A condition that is built from others may not hold once a parent has set those.
            SELECT coalesce(jsonb_object_agg(v.key, CASE
                       WHEN via ? 'variables' AND v.value ? 'text' THEN v.value - 'holds' ELSE v.value END), '{}')
            FROM jsonb_each(pins -> 'variables') v) || given))
    FROM coalesce(via ->> 'top', (pins ->> 'folder') || '/', '') top, coalesce(via -> 'variables', '{}') given
    WHERE pin ->> 'nested' NOT IN ('all', 'gitlinks'));
