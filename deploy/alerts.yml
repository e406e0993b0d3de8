# Prometheus alert rules. docs/reference/monitoring.md says what to do for each.
# Every `serve` reports the whole cluster, so the rules take the maximum over a scrape job.
groups:
  - name: gitiles-ingest
    rules:
      - alert: GitilesIngestServiceDown
        expr: min by (job, service) (gitiles_ingest_service_up) == 0
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.service }} does not answer."

      - alert: GitilesIngestNoScheduler
        expr: max by (job) (gitiles_ingest_processes{role="scheduler"}) == 0
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: No scheduler runs, so no watch is crawled and no lost work is sent again.

      # At the rate limit a long list takes days, so fetch is stuck only if it also asks nothing.
      - alert: GitilesIngestStageStuck
        expr: |
          max by (job, stage) (
            gitiles_ingest_oldest_job_age_seconds{stage!="fetch", state=~"queued|running"}
          ) > 600
          or (
            max by (job, stage) (
              gitiles_ingest_oldest_job_age_seconds{stage="fetch", state=~"queued|running"}
            ) > 600
            unless on (job) increase(gitiles_ingest_requests_total[10m]) > 0
          )
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: "The {{ $labels.stage }} stage has a job that is {{ $value | humanizeDuration }} old."

      - alert: GitilesIngestRepositoryStale
        expr: max by (job, repository) (gitiles_ingest_repository_overdue_seconds) > 1800
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "A crawl of {{ $labels.repository }} is {{ $value | humanizeDuration }} overdue."

      - alert: GitilesIngestIndexStale
        expr: max by (job, index) (gitiles_ingest_index_overdue_seconds) > 1800
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "A reading of the index {{ $labels.index }} is {{ $value | humanizeDuration }} overdue."

      # Measured from the lowest point, so that mending old failures does not hide new ones.
      - alert: GitilesIngestFailuresRising
        expr: |
          max by (job, stage) (
            gitiles_ingest_failures - min_over_time(gitiles_ingest_failures[30m])
          ) >= 5
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "{{ $value }} more jobs have failed in {{ $labels.stage }} within 30 minutes."

      - alert: GitilesIngestHostThrottling
        expr: max by (job, host) (increase(gitiles_ingest_throttled_requests_total[15m])) > 0
        for: 30m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.host }} keeps answering 429 or 503."

      - alert: GitilesIngestOldSnapshot
        expr: max by (job) (gitiles_ingest_oldest_snapshot_age_seconds) > 3600
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "A snapshot has kept Postgres from removing dead rows for {{ $value | humanizeDuration }}."
