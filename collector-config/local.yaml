# Runs a Collector on your own machine, in front of otelreplay. Use it when your apps already send to a
# local Collector, or to keep spans while otelreplay restarts. The queue is in memory.
#
#   otelreplay serve --port 14318 --grpc-port 14317 --run main
#   otelcol-contrib --config local.yaml

receivers:
  otlp:
    protocols:
      grpc:
        endpoint: ${env:COLLECTOR_HOST:-127.0.0.1}:4317
        max_recv_msg_size_mib: 32  # prompts are large, and the default is 4
      http:
        endpoint: ${env:COLLECTOR_HOST:-127.0.0.1}:4318
        max_request_body_size: 33554432

exporters:
  otlp_http/otelreplay:
    endpoint: ${env:OTELREPLAY_ENDPOINT:-http://127.0.0.1:14318}
    encoding: proto
    compression: gzip
    headers:
      Authorization: Bearer ${env:OTELREPLAY_TOKEN:-}  # serve asks for it whenever it is set
    retry_on_failure:
      initial_interval: 1s  # a restart takes about that long, and the default is 5s
      max_elapsed_time: 0s  # never give up
    sending_queue:
      block_on_overflow: true

service:
  pipelines:
    traces:
      receivers: [otlp]
      exporters: [otlp_http/otelreplay]
    logs:
      receivers: [otlp]
      exporters: [otlp_http/otelreplay]
