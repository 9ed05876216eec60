"""The object that the fixture `otelreplay_trial` returns."""

import copy

import pytest

from otelreplay.model.comparison import Comparison
from otelreplay.model.errors import OtelreplayError
from otelreplay.model.step import Trial
from otelreplay.pytest_plugin.gate import GatedTest
from otelreplay.runner.replays.replaying import Playback
from otelreplay.runner.results import Result


class RunningTrial(Playback):
    """Each property reflects everything that the test has done so far."""

    def __init__(self, test: GatedTest) -> None:
        super().__init__()
        self._test = test

    @property
    def mode(self) -> str:
        """`locked`, `selective`, `full`, `record` or `off`."""
        return self._test.options.mode

    @property
    def trial(self) -> Trial:
        __tracebackhide__ = True
        return self._test.start().trial()

    @property
    def comparison(self) -> Result:
        """The comparison with the baseline. While recording, the trial is compared with itself."""
        return self.result

    def _ended(self) -> Comparison:
        __tracebackhide__ = True
        if self._test.options.baseline is None:
            raise OtelreplayError("this test has no baseline to compare with; add @pytest.mark.otelreplay")
        if self.mode == "off":
            pytest.skip("the test reads its comparison, and mode 'off' switches comparisons off")
        comparison = copy.deepcopy(self._test.comparison) or self._test.start().judge(None)[0]
        self._test.outside.show_in(comparison)
        return comparison

    def __repr__(self) -> str:
        return f"<otelreplay_trial {self.mode}>"
