"""The adapters of network libraries. They are listed here, and `adapters.ADAPTERS` lists this package."""

from otelreplay.intercept.adapters.network import grpc, http_client, sockets, urllib3, websockets

PATCHES = grpc.PATCHES | http_client.PATCHES | sockets.PATCHES | urllib3.PATCHES | websockets.PATCHES
