# Keeps your backend, and sends otelreplay a copy. Use it in production: the copy waits on disk
# through a restart of either side. To extend a config of your own, take file_storage and
# otlp_http/otelreplay from here. Filters and samplers before it must keep or drop whole traces.
#
#   export OTELREPLAY_TOKEN=$(openssl rand -hex 24)
#   otelreplay serve --port 14318 --grpc-port 14317 --run production
#   BACKEND_ENDPOINT=https://otlp.example.com otelcol-contrib --config tee.yaml

extensions:
  file_storage:
    directory: ${env:COLLECTOR_QUEUE:-./collector-queue}
    create_directory: true
    fsync: true

receivers:
  otlp:
    protocols:
      grpc:
        endpoint: ${env:COLLECTOR_HOST:-127.0.0.1}:4317
        max_recv_msg_size_mib: 32  # prompts are large, and the default is 4
      http:
        endpoint: ${env:COLLECTOR_HOST:-127.0.0.1}:4318
        max_request_body_size: 33554432

processors:
  memory_limiter:
    check_interval: 1s
    limit_mib: 1024

exporters:
  otlp_http/backend:
    endpoint: ${env:BACKEND_ENDPOINT}  # its queue is in memory, as by default
  otlp_http/otelreplay:
    endpoint: ${env:OTELREPLAY_ENDPOINT:-http://127.0.0.1:14318}
    encoding: proto
    compression: gzip
    headers:
      Authorization: Bearer ${env:OTELREPLAY_TOKEN}
    retry_on_failure:
      initial_interval: 1s  # a restart takes about that long, and the default is 5s
      max_elapsed_time: 0s  # never give up
    sending_queue:
      storage: file_storage
      queue_size: 100000  # requests; size it for the longest outage
      # A full queue blocks the senders, which also delays your backend. Set false to refuse the copy instead.
      block_on_overflow: true

service:
  extensions: [file_storage]
  pipelines:
    traces:
      receivers: [otlp]
      processors: [memory_limiter]
      exporters: [otlp_http/backend, otlp_http/otelreplay]
    metrics:  # otelreplay takes none, and without this pipeline your backend would get none either
      receivers: [otlp]
      processors: [memory_limiter]
      exporters: [otlp_http/backend]
    logs:  # remove the backend here if it accepts no logs
      receivers: [otlp]
      processors: [memory_limiter]
      exporters: [otlp_http/backend, otlp_http/otelreplay]
