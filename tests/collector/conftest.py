import faulthandler
import os
import shutil
from functools import partial

import pytest

from tests.collector.build import built
from tests.collector.servers import Collector, Jaeger


@pytest.fixture(scope="session")
def otelcol():
    """The program that OTELREPLAY_TEST_COLLECTOR names, such as otelcol-contrib, or else our own build."""
    if named := os.environ.get("OTELREPLAY_TEST_COLLECTOR"):
        found = shutil.which(named)
        assert found, f"OTELREPLAY_TEST_COLLECTOR is {named}, which is not a program"
        return found
    if not shutil.which("go"):
        pytest.skip("needs Go, to build the Collector")
    faulthandler.cancel_dump_traceback_later()  # a first build may take longer than a test is given
    return built()


@pytest.fixture
def collector(otelcol):
    return partial(Collector, otelcol)


@pytest.fixture(scope="module")
def jaeger(otelcol, tmp_path_factory):
    """Jaeger, with `otlp`: a Collector in front of it that stands in for a newer Jaeger's OTLP ports."""
    if not (program := shutil.which("jaeger-all-in-one")):
        pytest.skip("needs jaeger-all-in-one, which conda-forge has")
    folder = tmp_path_factory.mktemp("jaeger")
    with (
        Jaeger(program, folder) as server,
        Collector(otelcol, "results-zipkin", folder=folder, TRACING_ENDPOINT=server.zipkin) as front,
    ):
        server.otlp = front.endpoint
        yield server
