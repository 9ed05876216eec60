# A Collector with only the components that the configs in this folder use. They work with otelcol-contrib
# too. Build it in this folder, with Go 1.26 or newer:
#
#   go run go.opentelemetry.io/collector/cmd/builder@v0.166.0 --config builder.yaml
#
# Then put build/otelcol-otelreplay where a config's instructions say otelcol-contrib.

dist:
  name: otelcol-otelreplay
  description: The OpenTelemetry Collector with the components that otelreplay's configs use
  version: 0.166.0
  output_path: ./build

receivers:
  - gomod: go.opentelemetry.io/collector/receiver/otlpreceiver v0.166.0

processors:
  - gomod: go.opentelemetry.io/collector/processor/memorylimiterprocessor v0.166.0

exporters:
  - gomod: go.opentelemetry.io/collector/exporter/otlpexporter v0.166.0
  - gomod: go.opentelemetry.io/collector/exporter/otlphttpexporter v0.166.0
  - gomod: github.com/open-telemetry/opentelemetry-collector-contrib/exporter/zipkinexporter v0.164.1
  - gomod: github.com/open-telemetry/opentelemetry-collector-contrib/exporter/fileexporter v0.166.0
  - gomod: github.com/open-telemetry/opentelemetry-collector-contrib/exporter/loadbalancingexporter v0.166.0

extensions:
  - gomod: github.com/open-telemetry/opentelemetry-collector-contrib/extension/storage/filestorage v0.166.0

providers:
  - gomod: go.opentelemetry.io/collector/confmap/provider/envprovider v1.72.0
  - gomod: go.opentelemetry.io/collector/confmap/provider/fileprovider v1.72.0
  - gomod: go.opentelemetry.io/collector/confmap/provider/yamlprovider v1.72.0
