-- Repository URLs, by the rules of worker/targets. A test holds the two together.

-- The URL is never repeated, since it may hold a password.
CREATE OR REPLACE FUNCTION ingest.refuse_url(cause text) RETURNS void LANGUAGE plpgsql STABLE
SET search_path = pg_catalog, pg_temp :keep_to_indexes AS $$
BEGIN
    RAISE invalid_parameter_value USING
        MESSAGE = 'the repository cannot be used: ' || cause,
        HINT = 'Give its address, https://HOST/REPOSITORY.';
END $$;

CREATE OR REPLACE FUNCTION ingest.url_decoded(path text) RETURNS text LANGUAGE plpgsql STABLE
SET search_path = pg_catalog, pg_temp :keep_to_indexes AS $$
BEGIN
    RETURN (SELECT convert_from(coalesce(string_agg(
                       coalesce(decode(piece[1], 'hex'), convert_to(piece[2], 'UTF8')),
                       '' ORDER BY place), ''), 'UTF8')
            FROM regexp_matches(path, '%([0-9A-Fa-f]{2})|([^%]+|%)', 'g')
                WITH ORDINALITY AS pieces (piece, place));
EXCEPTION WHEN character_not_in_repertoire THEN
    PERFORM ingest.refuse_url('a percent escape in it is not UTF-8 text');
END $$;

CREATE OR REPLACE FUNCTION ingest.url_encoded(path text) RETURNS text LANGUAGE sql STABLE
RETURN (SELECT string_agg(coalesce(piece[1], regexp_replace(
                   upper(encode(convert_to(piece[2], 'UTF8'), 'hex')), '..', '%\&', 'g')),
                   '' ORDER BY place)
        FROM regexp_matches(path, '([A-Za-z0-9_.~/+-]+)|(.)', 'g')
            WITH ORDINALITY AS pieces (piece, place));

CREATE OR REPLACE FUNCTION ingest.url_origin(INOUT scheme text, authority text, OUT host text)
LANGUAGE plpgsql STABLE
SET search_path = pg_catalog, pg_temp :keep_to_indexes AS $$
DECLARE
    parts CONSTANT text[] := regexp_match(lower(authority COLLATE "C"),
        '^(\[[0-9a-f:.]+\]|[a-z0-9_][a-z0-9_-]*(?:\.[a-z0-9_][a-z0-9_-]*)*)\.?(?::([0-9]{0,5}))?$');
    port CONSTANT int := nullif(parts[2], '');
BEGIN
    scheme := lower(scheme COLLATE "C");
    IF scheme NOT IN ('http', 'https') OR scheme IS NULL AND authority !~* '[.:]|^localhost$' THEN
        PERFORM ingest.refuse_url('it is not an HTTP URL');
    ELSIF authority ~ '@' THEN
        PERFORM ingest.refuse_url('credentials belong in the workers'' ~/.netrc, not in a URL');
    ELSIF parts IS NULL OR length(parts[1]) > 253 OR port NOT BETWEEN 1 AND 65535 THEN
        PERFORM ingest.refuse_url('its host or port is not valid, or not written in ASCII');
    END IF;
    host := CASE WHEN parts[1] ^@ '[' THEN '[' || host(btrim(parts[1], '[]')::inet) || ']'
                 ELSE parts[1] END;
    scheme := coalesce(scheme, CASE WHEN host ~ '^(localhost|127(\.[0-9]+){3}|\[::1\])$'
                                    THEN 'http' ELSE 'https' END);
    host := concat_ws(':', host, nullif(port, CASE scheme WHEN 'http' THEN 80 ELSE 443 END));
EXCEPTION WHEN invalid_text_representation THEN
    PERFORM ingest.refuse_url('its IPv6 address is not valid');
END $$;

CREATE OR REPLACE FUNCTION ingest.canonical(given text, OUT url text, OUT host text, OUT name text)
LANGUAGE plpgsql STABLE
SET search_path = pg_catalog, pg_temp :keep_to_indexes AS $$
DECLARE
    parts CONSTANT text[] := regexp_match(btrim(given, E' \t\r\n'),
        '^(?:([A-Za-z][A-Za-z0-9+.-]*)://)?([^/?#]*)([^?#]*)');
    origin CONSTANT record := ingest.url_origin(parts[1], parts[2]);
    plugin CONSTANT text := '/plugins/gitiles(?=/|$)';  -- where Gerrit serves Gitiles
    path text := regexp_replace(ingest.url_decoded(parts[3]), '/+', '/', 'g');
    is_forge boolean;
BEGIN
    host := regexp_replace(origin.host, '^www\.', '');
    is_forge := host = ANY (:forges) AND path !~ plugin;
    host := CASE WHEN is_forge THEN host ELSE origin.host END;
    IF path !~ plugin AND path !~ '/\+|\.git@' THEN  -- a page of GitLab, GitHub or their like
        path := coalesce(
            substring(path FROM '^(/.+?)/-(?:/|$)'),
            CASE WHEN is_forge AND host <> 'gitlab.com' THEN substring(path FROM '^/[^/]+/[^/@]+(?=/|@refs/)')
                 ELSE substring(path FROM
                    '^(/.+?)/(?:commits?/[0-9a-fA-F]{7,40}(?:\.\w+)?/?$|compare/.+\.\..)') END,
            path);
    END IF;
    path := regexp_replace(rtrim(path, '/'), '(/\+|\.git@|@([0-9A-Fa-f]{7,40}$|refs/)).*', '');
    IF NOT is_forge THEN
        path := regexp_replace(
            path, CASE WHEN path ~ plugin THEN '/a(?=' || plugin || ')' ELSE '^/a(?=/)' END, '');
    END IF;
    path := rtrim(regexp_replace(path, '\.git$', ''), '/');
    name := btrim(substr(path, greatest(regexp_instr(path, plugin, 1, 1, 1), 1)), '/');
    IF path = '/plugins/gitiles' THEN  -- a plain Gitiles host may have a repository of that name
        name := ltrim(path, '/');
    END IF;
    url := origin.scheme || '://' || host || ingest.url_encoded(path);
    IF path ~ '@' THEN
        PERFORM ingest.refuse_url('credentials belong in the workers'' ~/.netrc, not in a URL');
    ELSIF parts[3] ~ ' ' OR path ~ '[\\\x01-\x1f\x7f-\xa0\ufffd]|/\.\.?(/|$)' THEN
        PERFORM ingest.refuse_url('its path holds a space, a control character, \, . or ..');
    ELSIF name = '' THEN
        PERFORM ingest.refuse_url('it names a host, not a repository');
    ELSIF length(url) > 1024 THEN
        PERFORM ingest.refuse_url('it is longer than 1024 characters');
    END IF;
END $$;

CREATE OR REPLACE FUNCTION ingest.trigrams(name text) RETURNS SETOF text LANGUAGE sql IMMUTABLE AS $$
    SELECT DISTINCT substr('//' || lower(name) || '/', n, 3) FROM generate_series(1, length(name) + 1) n
$$;

-- Names the stored repositories that share most with a `name`, in letters three at a time.
CREATE OR REPLACE FUNCTION ingest.refuse_repository(message text, name text) RETURNS void
LANGUAGE plpgsql STABLE
SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    given CONSTANT text[] := ARRAY(SELECT ingest.trigrams(left(name, 200)));
    near CONSTANT text[] := ARRAY(
        SELECT CASE WHEN r.name = refuse_repository.name THEN r.url ELSE r.name END
        FROM ingest.repositories r,
            LATERAL (SELECT count(*) FROM ingest.trigrams(r.name) t WHERE t = ANY (given)) shared
        WHERE shared.count * 3 >= cardinality(given)
        GROUP BY 1 ORDER BY max(shared.count) DESC, min(length(r.name)), 1 LIMIT 3);
BEGIN
    RAISE no_data_found USING
        MESSAGE = message || coalesce(
            ' (near names: ' || nullif(array_to_string(near, ', '), '') || ')', ''),
        HINT = 'Ingest it first, or take its URL from git.repositories.';
END $$;

-- By its URL in any form, or by its Gerrit name where only one repository has that.
CREATE OR REPLACE FUNCTION ingest.repository_id(repository text) RETURNS int LANGUAGE plpgsql STABLE
SET search_path = pg_catalog, pg_temp :keep_to_indexes AS $$
DECLARE
    -- An argument has its caller's collation, under which an index would be of no use.
    given text COLLATE "default" := repository;
    ids int[] := ARRAY(SELECT id FROM ingest.repositories WHERE url = given
                       UNION ALL SELECT id FROM ingest.repositories WHERE name = given);
BEGIN
    IF ids = '{}' AND btrim(given) !~* '^([^/]*[.:]|localhost(/|$))' THEN
        PERFORM ingest.refuse_repository(
            format('no stored repository is named %L', left(given, 200)), given)
        WHERE given !~ '@';  -- else it may hold a password, and is refused below without a quote
    END IF;
    IF ids = '{}' THEN
        given := (ingest.canonical(given)).url;
        ids := ARRAY(SELECT id FROM ingest.repositories WHERE url = given);
    END IF;
    -- A mistyped host leaves a namesake that holds nothing.
    IF cardinality(ids) > 1 THEN
        ids := coalesce((SELECT array_agg(t.repository_id) FROM ingest.repository_tallies t
                         WHERE t.repository_id = ANY (ids)), ids);
    END IF;
    IF ids = '{}' THEN
        PERFORM ingest.refuse_repository(format('repository %s is not stored', given),
                                         (ingest.canonical(given)).name);
    ELSIF cardinality(ids) > 1 THEN
        RAISE too_many_rows USING MESSAGE = format('several repositories are named %L', given),
            HINT = 'Give its URL, from git.repositories.';
    END IF;
    RETURN ids[1];
END $$;
