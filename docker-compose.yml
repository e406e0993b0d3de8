# A whole cluster on one machine: docker compose up --detach --wait. See docs/howto/docker.md.
name: gitiles-ingest

x-logging: &logging
  driver: local # rotates; the default driver grows without end

x-command: &command
  build: .
  init: true
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  logging: *logging
  environment: &environment
    GITILES_INGEST_DATABASE_URL: postgresql://gitiles@postgres:5432/gitiles
    GITILES_INGEST_REDIS_URL: redis://redis:6379/0
    # Apart from the URL, so that it needs no escaping.
    PGPASSWORD: ${POSTGRES_PASSWORD:?Put POSTGRES_PASSWORD in .env, as docs/howto/docker.md shows.}
    # From the shell or .env. Empty means the default.
    GITILES_INGEST_RATE: ${GITILES_INGEST_RATE:-}
    GITILES_INGEST_HOST_RATES: ${GITILES_INGEST_HOST_RATES:-}
    GITILES_INGEST_LOG_LEVEL: ${GITILES_INGEST_LOG_LEVEL:-}
    GITILES_INGEST_IN_FLIGHT: ${GITILES_INGEST_IN_FLIGHT:-}
    GITILES_INGEST_PAGE_SIZE: ${GITILES_INGEST_PAGE_SIZE:-}
    GITILES_INGEST_LEASE_SECONDS: ${GITILES_INGEST_LEASE_SECONDS:-}
    GITILES_INGEST_REQUEST_SECONDS: ${GITILES_INGEST_REQUEST_SECONDS:-}
    GITILES_INGEST_RETRY_SECONDS: ${GITILES_INGEST_RETRY_SECONDS:-}
    GITILES_INGEST_STEP_SECONDS: ${GITILES_INGEST_STEP_SECONDS:-}
    GITILES_INGEST_MIRRORS: ${GITILES_INGEST_MIRRORS:-}
    GITILES_INGEST_ALLOWED_HOSTS: ${GITILES_INGEST_ALLOWED_HOSTS:-}
    GITILES_INGEST_PIN_RULES: ${GITILES_INGEST_PIN_RULES:-}  # mount that file in every service

x-service: &service
  <<: *command
  restart: unless-stopped
  stop_grace_period: 15s # a worker finishes or hands back its work within 10 s
  depends_on:
    migrate: { condition: service_completed_successfully }
    postgres: { condition: service_healthy }
    redis: { condition: service_healthy }

x-timing: &timing
  interval: 30s
  timeout: 15s
  retries: 3
  start_period: 45s

services:
  postgres:
    image: postgres:18
    command: [postgres, -c, max_connections=200, -c, shared_buffers=1GB, -c, max_wal_size=8GB]
    environment:
      POSTGRES_USER: gitiles
      POSTGRES_DB: gitiles
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?Put POSTGRES_PASSWORD in .env, as docs/howto/docker.md shows.}
      POSTGRES_INITDB_ARGS: --encoding=UTF8 --locale-provider=builtin --builtin-locale=C.UTF-8
    ports: ["127.0.0.1:${POSTGRES_PORT:-5432}:5432"]
    volumes: ["postgres:/var/lib/postgresql"]
    shm_size: 256mb
    restart: unless-stopped
    stop_grace_period: 60s # time for a last checkpoint
    logging: *logging
    healthcheck:
      <<: *timing
      # Over TCP, since the image's first start runs a passing server on the unix socket alone.
      test: [CMD, pg_isready, --host=127.0.0.1, --port=5432, --username=gitiles]
      interval: 5s

  redis:
    image: redis:8
    # Postgres holds every job, so Redis has nothing to save.
    command: [redis-server, --port, "6379", --save, "", --appendonly, "no"]
    tmpfs: [/data]
    restart: unless-stopped
    logging: *logging
    healthcheck:
      <<: *timing
      test: [CMD, redis-cli, -e, -p, "6379", ping]
      interval: 5s

  migrate:
    <<: *command
    command: [db, migrate]
    restart: "no"
    depends_on:
      postgres: { condition: service_healthy }

  scheduler:
    <<: *service
    command: [scheduler]
    healthcheck:
      <<: *timing
      test: [CMD, python, -m, worker.alive, scheduler]

  fetch:
    <<: *service
    command: [worker, --queues, fetch]
    environment:
      <<: *environment
      GITILES_INGEST_HOST_TOKENS: ${GITILES_INGEST_HOST_TOKENS:-}
      # Paths in the container, such as /credentials/gitcookies.
      GITILES_INGEST_HOST_TOKEN_FILES: ${GITILES_INGEST_HOST_TOKEN_FILES:-}
      GITILES_INGEST_COOKIE_FILE: ${GITILES_INGEST_COOKIE_FILE:-}
      NETRC: ${NETRC_FILE:-}
      GITILES_INGEST_CACHE_GB: ${GITILES_INGEST_CACHE_GB:-}
    volumes:
      # A folder, since a mounted file would keep its old content after it is replaced.
      - "${CREDENTIALS_FOLDER:-./credentials}:/credentials:ro"
      - clones:/home/gitiles-ingest
    healthcheck:
      <<: *timing
      test: [CMD, python, -m, worker.alive, fetch]

  parse:
    <<: *service
    command: [worker, --queues, parse]
    healthcheck:
      <<: *timing
      test: [CMD, python, -m, worker.alive, parse]

  store:
    <<: *service
    command: [worker, --queues, store]
    healthcheck:
      <<: *timing
      test: [CMD, python, -m, worker.alive, store]

  serve:
    <<: *service
    command: [serve, --host, 0.0.0.0, --port, "8080"]
    environment:
      <<: *environment
      GITILES_INGEST_API_TOKEN: ${GITILES_INGEST_API_TOKEN:-}
      GITILES_INGEST_READ_TOKEN: ${GITILES_INGEST_READ_TOKEN:-}
      GITILES_INGEST_READ_SECONDS: ${GITILES_INGEST_READ_SECONDS:-}
    ports: ["127.0.0.1:${SERVE_PORT:-8080}:8080"]
    healthcheck:
      <<: *timing
      # An empty ProxyHandler, since Docker may put a proxy in the container's environment.
      test:
        - CMD
        - python
        - -c
        - |
          from urllib.request import ProxyHandler, build_opener
          build_opener(ProxyHandler({})).open("http://127.0.0.1:8080/healthz", timeout=10)

volumes:
  postgres:
  clones:
