FROM python:3.11-slim-trixie AS build
RUN python -m venv /opt/gitiles-ingest
WORKDIR /source
COPY pyproject.toml constraints.txt README.md LICENSE ./
COPY alembic alembic
COPY models models
COPY worker worker
RUN --mount=type=cache,target=/root/.cache/pip \
    /opt/gitiles-ingest/bin/pip install --constraint constraints.txt .

FROM python:3.11-slim-trixie
RUN apt-get update && apt-get install --yes --no-install-recommends git \
    && rm -rf /var/lib/apt/lists/*
RUN useradd --create-home --user-group --uid 10001 gitiles-ingest
COPY --from=build /opt/gitiles-ingest /opt/gitiles-ingest
ENV PATH=/opt/gitiles-ingest/bin:$PATH PYTHONUNBUFFERED=1
# By number, so that Kubernetes can tell that it is not root.
USER 10001:10001
WORKDIR /home/gitiles-ingest
EXPOSE 8080
ENTRYPOINT ["gitiles-ingest"]
CMD ["--help"]
