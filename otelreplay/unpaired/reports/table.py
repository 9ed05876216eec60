"""The causes of a comparison of populations as a table."""

import msgspec
import pyarrow as pa

from otelreplay.model.comparison import Comparison
from otelreplay.store.spans.columns import TIME
from otelreplay.store.sql.tables import CAUSES
from otelreplay.unpaired.reports import wording

_TEXT, _NUMBER = pa.string(), pa.float64()
_PERIOD = pa.struct({"side": _TEXT, "start_time": TIME, "trials": pa.int64(), "value": _NUMBER})
_OWN = {"measure": _TEXT} | dict.fromkeys(("baseline", "candidate", "low", "high", "p_value"), _NUMBER)
_OWN |= {"effects": pa.list_(_TEXT), "timeline": pa.list_(_PERIOD)}


def causes_table(comparison: Comparison) -> pa.Table:
    """Has the columns that a paired comparison's causes have, and then each cause's first measure."""
    rows = []
    for cause in comparison.causes:
        evidence = wording.evidence_of(cause)
        first = evidence.measures[0]
        row = msgspec.structs.asdict(cause) | msgspec.structs.asdict(first)
        row |= {"measure": first.what, "low": first.interval[0], "high": first.interval[1]}
        row["effects"] = list(map(wording.title, cause.effects))
        row["timeline"] = [
            msgspec.structs.asdict(it) | {"start_time": it.start_ns} for it in evidence.timeline
        ]
        rows.append(row)
    return pa.Table.from_pylist(rows, pa.schema([*CAUSES, *_OWN.items()]))
