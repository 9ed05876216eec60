"""Shows a replay's firewall the connections of psycopg and psycopg2, whose sockets libpq opens in C."""

import os
from itertools import cycle
from typing import Any

from otelreplay.intercept import connections


def _report(parameters: dict[str, Any]) -> Any:
    if firewall := connections.firewall():
        hosts = parameters.get("host") or parameters.get("hostaddr") or os.environ.get("PGHOST", "")
        ports = parameters.get("port") or os.environ.get("PGPORT", "")
        for host, port in zip(str(hosts).split(","), cycle(str(ports).split(","))):
            if host and not host.startswith(("/", "@")):  # otherwise it is a Unix socket
                firewall.reach(host, int(port) if port.isdecimal() else 5432)
    return parameters


def patch(module: Any) -> None:
    usual = module.Connection._get_connection_params.__func__
    usual_async = module.AsyncConnection._get_connection_params.__func__

    def parameters(cls: Any, *args: Any, **options: Any) -> Any:
        return _report(usual(cls, *args, **options))

    async def async_parameters(cls: Any, *args: Any, **options: Any) -> Any:
        return _report(await usual_async(cls, *args, **options))

    module.Connection._get_connection_params = classmethod(parameters)
    module.AsyncConnection._get_connection_params = classmethod(async_parameters)


def patch_version_2(module: Any) -> None:
    usual = module._connect

    def connect(dsn: str, *args: Any, **options: Any) -> Any:
        if connections.firewall():
            _report(module.extensions.parse_dsn(dsn))
        return usual(dsn, *args, **options)

    module._connect = connect


PATCHES = {"psycopg": patch, "psycopg2": patch_version_2}
