"""Records and replays a command in any language, through a model proxy and an OTLP receiver on loopback."""
