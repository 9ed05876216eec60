# Does what results.yaml does, for a backend that takes Zipkin's format and no OTLP, such as Jaeger
# before 1.35. That format has no links, so a span's links arrive as the tags otlp.link.0 and otlp.link.1.
#
#   jaeger-all-in-one --collector.zipkin.host-port 127.0.0.1:9411
#   TRACING_ENDPOINT=http://127.0.0.1:9411/api/v2/spans otelcol-contrib --config results-zipkin.yaml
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
  zipkin:
    endpoint: ${env:TRACING_ENDPOINT}
  file/evaluations:
    path: ./evaluations.jsonl
    append: true

service:
  pipelines:
    traces:
      receivers: [otlp]
      exporters: [zipkin]
    logs:
      receivers: [otlp]
      exporters: [file/evaluations]
