"""The names that `import otelreplay` offers."""

import pytest

import otelreplay


def test_every_public_name_has_a_module():
    assert sorted(otelreplay._HOMES) == sorted(otelreplay.__all__)


@pytest.mark.parametrize(("name", "module"), otelreplay._HOMES.items())
def test_a_public_name_is_defined_in_the_module_that_is_listed_for_it(name, module):
    found = getattr(otelreplay, name)
    assert (found.__name__, found.__module__) == (name, f"otelreplay.{module}")
