# Sends comparisons on to Jaeger 1.35 or newer, or Tempo, which take OTLP over gRPC. Use it to see a verdict
# beside the traces that it links to. Neither takes logs, so the evaluation records go to a file.
#
#   TRACING_ENDPOINT=tempo:4317 otelcol-contrib --config results.yaml
#   otelreplay export last --endpoint http://127.0.0.1:4318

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
  otlp_grpc/tracing:
    endpoint: ${env:TRACING_ENDPOINT}
    tls:
      insecure: true  # remove this if the endpoint uses TLS
    retry_on_failure:
      max_elapsed_time: 0s  # never give up
  file/evaluations:
    path: ./evaluations.jsonl
    append: true

service:
  pipelines:
    traces:
      receivers: [otlp]
      exporters: [otlp_grpc/tracing]
    logs:
      receivers: [otlp]
      exporters: [file/evaluations]
