"""The adapters of network libraries. They are listed here, and `adapters.ADAPTERS` lists this package."""

from otelreplay.intercept.adapters.network import grpc, http_client, postgres, sockets, urllib3, websockets

_ADAPTERS = [grpc, http_client, postgres, sockets, urllib3, websockets]
PATCHES = {module: patch for adapter in _ADAPTERS for module, patch in adapter.PATCHES.items()}
