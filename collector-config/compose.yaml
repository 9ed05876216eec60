# Runs all of tee.yaml's pipeline, so that you can try it: a Collector on ports 4317 and 4318, Jaeger on
# 16686 as the backend, and otelreplay. Jaeger takes only traces, so the Collector drops its logs and metrics.
#
#   export OTELREPLAY_TOKEN=$(openssl rand -hex 24)
#   docker compose up --build --detach
#   docker compose exec otelreplay otelreplay list

services:
  otelreplay:
    build:
      context: ..
      dockerfile_inline: |
        FROM python:3.11-slim
        COPY pyproject.toml constraints.txt README.md LICENSE /src/
        COPY otelreplay /src/otelreplay
        RUN pip install --no-cache-dir -c /src/constraints.txt /src
    command: [otelreplay, serve, --host, 0.0.0.0, --run, production]
    environment:
      OTELREPLAY_STORE: /data/store
      OTELREPLAY_TOKEN: ${OTELREPLAY_TOKEN:?set it to a random word}
    volumes: ["store:/data"]
    stop_grace_period: 30s
    healthcheck:
      test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:4318/health')"]
      interval: 10s

  collector:
    image: otel/opentelemetry-collector-contrib:0.166.0
    command: [--config, /etc/otelcol/tee.yaml]
    user: "0:0"  # a new volume belongs to root
    environment:
      COLLECTOR_HOST: 0.0.0.0
      COLLECTOR_QUEUE: /queue
      BACKEND_ENDPOINT: http://jaeger:4318
      OTELREPLAY_ENDPOINT: http://otelreplay:4318
      OTELREPLAY_TOKEN: ${OTELREPLAY_TOKEN:?set it to a random word}
    volumes: ["./tee.yaml:/etc/otelcol/tee.yaml:ro", "queue:/queue"]
    ports: ["127.0.0.1:4317:4317", "127.0.0.1:4318:4318"]

  jaeger:
    image: jaegertracing/jaeger:2.19.0
    ports: ["127.0.0.1:16686:16686"]

volumes:
  store:
  queue:
