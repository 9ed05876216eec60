# Spreads traces over several receivers that share one store. Use it when one receiver cannot keep
# up. Routing by trace id sends a retried span to the same receiver as before. A trace's log records
# may go to another receiver than its spans, and join them in the store.
#
#   export OTELREPLAY_TOKEN=$(openssl rand -hex 24)
#   otelreplay serve --port 14318 --grpc-port 14317 --run production
#   otelreplay serve --port 24318 --grpc-port 24317 --run production
#   otelcol-contrib --config gateway.yaml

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
  load_balancing:  # named loadbalancing before 0.153
    routing_key: traceID
    resolver:
      static:
        hostnames: ["127.0.0.1:14317", "127.0.0.1:24317"]
    timeout: 60s
    retry_on_failure:
      enabled: true
      initial_interval: 1s  # a restart takes about that long, and the default is 5s
      max_elapsed_time: 0s  # never give up
    sending_queue:
      enabled: true
      storage: file_storage
      queue_size: 100000
      block_on_overflow: true
    protocol:
      otlp:
        compression: gzip
        timeout: 30s
        headers:
          Authorization: Bearer ${env:OTELREPLAY_TOKEN}
        tls:
          insecure: true  # for other machines, give serve --tls-cert and put ca_file here instead
        # These are off, so that a batch leaves the queue above only once a receiver has stored it.
        retry_on_failure:
          enabled: false
        sending_queue:
          enabled: false

service:
  extensions: [file_storage]
  pipelines:
    traces:
      receivers: [otlp]
      processors: [memory_limiter]
      exporters: [load_balancing]
    logs:
      receivers: [otlp]
      processors: [memory_limiter]
      exporters: [load_balancing]
