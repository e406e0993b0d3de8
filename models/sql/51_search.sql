-- Full-text search of messages. The index is optional, and worker/db/search_index.py builds it.
-- It holds what ingest.search_vector gave, so a change to that needs a migration that drops it.

-- English stems, but no stop words: `for`, `not` and `this` are keywords in code.
DO $$ BEGIN
    IF NOT EXISTS (SELECT FROM pg_ts_config WHERE cfgnamespace = 'ingest'::regnamespace) THEN
        CREATE TEXT SEARCH DICTIONARY ingest.stems (TEMPLATE = snowball, LANGUAGE = english);
        CREATE TEXT SEARCH CONFIGURATION ingest.messages (COPY = simple);
        ALTER TEXT SEARCH CONFIGURATION ingest.messages
            ALTER MAPPING FOR asciiword WITH ingest.stems;
    END IF;
END $$;

-- Postgres' parser would keep src/Foo.cc whole, drop <Foo> as an HTML tag, and in the C locale
-- read typographic marks as letters. A comma is nothing to it, yet keeps a query's term together.
CREATE OR REPLACE FUNCTION ingest.search_split(words text) RETURNS text
LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN regexp_replace(words COLLATE "C", '[-./:<&+~()|!\u00a0\u00ab\u00bb\u2000-\u206f\u2190-\u21ff]+', ',', 'g');

-- The parser also splits foo_bar, unless letters stand in for the underscore.
CREATE OR REPLACE FUNCTION ingest.search_joined(words text) RETURNS text
LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN replace(regexp_replace(words COLLATE "C", '\m_+|_+\M', ',', 'g'), '_', 'q0q');

-- foo_bar is there both whole and in parts. A tsvector holds 1 MB, and an error here would keep
-- a commit from being stored, so only the start of a huge message is read.
CREATE OR REPLACE FUNCTION ingest.search_vector(message text) RETURNS tsvector
LANGUAGE plpgsql IMMUTABLE STRICT PARALLEL SAFE COST 5000 AS $$
DECLARE
    words CONSTANT text := ingest.search_split(left(message, 100000));
BEGIN
    IF strpos(words, '_') = 0 THEN
        RETURN to_tsvector('ingest.messages', words);
    END IF;
    RETURN to_tsvector('ingest.messages', ingest.search_joined(words))
        || to_tsvector('ingest.messages', words);
END $$;

CREATE OR REPLACE FUNCTION ingest.search_query(words text) RETURNS tsquery LANGUAGE plpgsql STABLE
SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    -- \x01 shelters the minus of -word from the splitting. That of --flag is only punctuation.
    terms CONSTANT text := ingest.search_joined(ingest.search_split(
        regexp_replace(words, '(^|\s)-(?=[^-\s])', E'\\1\x01', 'g')));
    parsed tsquery;
BEGIN
    IF length(words) > 1000 THEN
        RAISE invalid_parameter_value USING MESSAGE = 'the search is longer than 1,000 characters',
            HINT = 'Give a few words.';
    END IF;
    parsed := websearch_to_tsquery('ingest.messages', replace(terms, E'\x01', '-'));
    IF coalesce(numnode(parsed), 0) = 0 THEN
        RAISE invalid_parameter_value USING MESSAGE = 'the search has no word in it',
            HINT = 'Give letters or digits: punctuation is not searched.';
    END IF;
    RETURN parsed;
END $$;

CREATE OR REPLACE FUNCTION ingest.search_is_indexed() RETURNS boolean LANGUAGE sql STABLE AS $$
    SELECT EXISTS (SELECT FROM pg_index
                   WHERE indexrelid = to_regclass('ingest.commits_search') AND indisvalid)
$$;

-- The commits that come after a page's last one. Those with no time come first.
CREATE OR REPLACE FUNCTION ingest.search_rest(after_time timestamptz, after_sha text)
RETURNS SETOF ingest.commits LANGUAGE sql STABLE AS $$
    SELECT * FROM ingest.commits c
    WHERE after_sha IS NULL
       OR c.committed_at <= after_time AND (c.committed_at < after_time OR c.sha < after_sha)
       OR after_time IS NULL AND (c.committed_at IS NOT NULL OR c.sha < after_sha)
$$;

-- The plans from here on are custom, so that unused conditions fall away.
CREATE OR REPLACE FUNCTION ingest.search_by_scan(
    query tsquery, repository int, max_rows int, after_time timestamptz, after_sha text)
RETURNS bigint[] LANGUAGE plpgsql STABLE
SET search_path = pg_catalog, pg_temp SET plan_cache_mode = force_custom_plan SET jit = off AS $$
DECLARE
    ids bigint[];
BEGIN
    SELECT array_agg(hit.id) INTO ids FROM (
        SELECT c.id FROM ingest.search_rest(after_time, after_sha) c
        WHERE ingest.search_vector(c.message) @@ query
          AND (repository IS NULL OR EXISTS (
               SELECT FROM ingest.repository_commits m
               WHERE m.commit_id = c.id AND m.repository_id = repository))
          AND CASE WHEN strpos(c.message, E'\nPatch-') > 0 THEN NOT ingest.is_review_note(c.id)
                   ELSE true END
        ORDER BY c.committed_at DESC, c.sha DESC LIMIT max_rows) hit;
    RETURN ids;
END $$;

-- Only a bitmap scan will do: any other, such as one in order of time, parses every message that
-- it passes. So does a bitmap that has turned lossy for want of work_mem. (SELECT query) hides
-- how common the words are, or for the commonest the bitmap would come from the times alone.
CREATE OR REPLACE FUNCTION ingest.search_candidates(
    query tsquery, since timestamptz, after_time timestamptz, after_sha text)
RETURNS bigint[] LANGUAGE plpgsql STABLE
SET search_path = pg_catalog, pg_temp SET plan_cache_mode = force_custom_plan SET jit = off
SET enable_seqscan = off SET enable_indexscan = off SET enable_bitmapscan = on
SET work_mem = '64MB' AS $$
BEGIN
    RETURN ARRAY(
        SELECT c.id FROM ingest.search_rest(after_time, after_sha) c
        WHERE ingest.search_vector(c.message) @@ (SELECT query)
          AND (since IS NULL OR c.committed_at >= since OR c.committed_at IS NULL)
        ORDER BY c.committed_at DESC, c.sha DESC);
END $$;

CREATE OR REPLACE FUNCTION ingest.search_by_index(
    query tsquery, repository int, max_rows int, after_time timestamptz, after_sha text)
RETURNS bigint[] LANGUAGE plpgsql STABLE
SET search_path = pg_catalog, pg_temp :keep_to_indexes
SET plan_cache_mode = force_custom_plan AS $$
DECLARE
    -- The index has no positions. So it is asked for a phrase's words, and only as many messages
    -- as fill the page are parsed for the phrase. An excluded phrase is left out until then.
    loose CONSTANT tsquery := regexp_replace(
        CASE WHEN query::text LIKE '%!(%' THEN querytree(query) ELSE query::text END,
        ' <(-|[0-9]+)> ', ' & ', 'g');
    -- A common word fills a page from the newest commits, which spares sorting all that have it.
    since timestamptz := (
        SELECT c.committed_at FROM ingest.search_rest(after_time, after_sha) c
        WHERE max_rows IS NOT NULL ORDER BY c.committed_at DESC OFFSET 10000 LIMIT 1);
    candidates bigint[];
    ids bigint[];
BEGIN
    LOOP
        candidates := ingest.search_candidates(loose, since, after_time, after_sha);
        ids := ARRAY(
            SELECT hit FROM unnest(candidates) hit
            WHERE CASE WHEN NOT ingest.holds(repository, hit) OR ingest.is_review_note(hit) THEN false
                       WHEN loose = query THEN true
                       ELSE (SELECT ingest.search_vector(c.message) @@ query
                             FROM ingest.commits c WHERE c.id = hit) END
            LIMIT max_rows);
        EXIT WHEN since IS NULL OR cardinality(ids) = max_rows;
        since := NULL;
    END LOOP;
    RETURN ids;
END $$;

CREATE OR REPLACE FUNCTION git.search(
    words text, repository text DEFAULT NULL, max_rows int DEFAULT NULL, after text DEFAULT NULL)
RETURNS SETOF git.commits LANGUAGE plpgsql STABLE SECURITY DEFINER
SET search_path = pg_catalog, pg_temp SET client_min_messages = warning AS $$
DECLARE
    query CONSTANT tsquery := ingest.search_query(words);
    here CONSTANT int := CASE WHEN repository IS NOT NULL THEN ingest.repository_id(repository) END;
    last_sha CONSTANT text COLLATE "C" := after;
    last_time timestamptz;
    ids bigint[];
BEGIN
    SELECT c.committed_at INTO last_time FROM ingest.commits c WHERE c.sha = last_sha;
    IF after IS NOT NULL AND NOT FOUND THEN
        RAISE no_data_found USING MESSAGE = format('commit %L is not stored', left(after, 40)),
            HINT = 'Give the full ID of the last commit on the page before.';
    END IF;
    IF max_rows < 0 THEN
        RAISE invalid_parameter_value USING MESSAGE = 'max_rows is negative',
            HINT = 'Give NULL for every row.';
    END IF;
    -- 'T' means that a message with none of the words may match, so the index cannot help.
    ids := CASE WHEN ingest.search_is_indexed() AND querytree(query) <> 'T'
                THEN ingest.search_by_index(query, here, max_rows, last_time, last_sha)
                ELSE ingest.search_by_scan(query, here, max_rows, last_time, last_sha) END;
    -- OFFSET 0 prevents a hash join, which would read every commit.
    RETURN QUERY
    SELECT c.* FROM unnest(ids) WITH ORDINALITY hit (id, place), LATERAL (
        SELECT * FROM git.commits
        WHERE sha = (SELECT sha FROM ingest.commits WHERE id = hit.id) OFFSET 0) c
    ORDER BY hit.place;
END $$;

COMMENT ON FUNCTION git.search IS
    'Commits whose messages have these words, newest first. For the next page, after is the last ID.';
