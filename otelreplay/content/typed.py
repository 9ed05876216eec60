"""Encodes Python values as JSON that keeps their types, without pickle.

A value that JSON cannot hold becomes `{"$type": name, "value": ...}`. Decoding never imports a module or
calls a constructor that the data names. It looks for the class among those already loaded, and rebuilds
only data classes, pydantic models, named tuples, enums and exceptions.
"""

import dataclasses
import math
import sys
import uuid
from collections import OrderedDict, deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from enum import Enum
from fractions import Fraction
from pathlib import Path, PurePath
from typing import Any
from zoneinfo import ZoneInfo

from otelreplay.content.values import MAX_DEPTH, valid_text

TYPE = "$type"
_TEXTS: dict[type, Callable[[str], Any]] = {
    int: int,
    float: float,
    complex: complex,
    Decimal: Decimal,
    Fraction: Fraction,
    uuid.UUID: uuid.UUID,
    datetime: datetime.fromisoformat,
    date: date.fromisoformat,
    time: time.fromisoformat,
}
_FROM_TEXT = {kind.__name__: read for kind, read in _TEXTS.items()} | {
    "Path": Path,
    "bytes": lambda text: text.encode("latin-1"),
    "bytearray": lambda text: bytearray(text, "latin-1"),
}
_SEQUENCES: dict[str, Any] = {kind.__name__: kind for kind in (tuple, set, frozenset, deque)}
_BASES: dict[type, Callable[[Any], Any]] = {str: str.__str__, int: int, float: float, list: list}
# These control-flow values of LangGraph are plain data, but are not data classes.
_SLOTTED = ("langgraph.types:Send", "langgraph.types:Interrupt")
_collected: ContextVar[list[Any] | None] = ContextVar("otelreplay_reprs", default=None)


class NotRebuilt(Exception):
    """A recorded value cannot be turned back into a Python object."""


def encode(value: Any, above: tuple[int, ...] = ()) -> Any:
    """`above` holds the ids of the enclosing objects, to detect cycles."""
    kind = type(value)
    if kind is str:
        return valid_text(value)
    if value is None or kind is bool or (kind is int and abs(value) < 2**63):
        return value
    if kind is float and math.isfinite(value):
        return value
    if id(value) in above or len(above) > MAX_DEPTH // 2:
        return _tagged("opaque", "...", of=name_of(kind))
    above = (*above, id(value))
    if kind is list:
        return [encode(item, above) for item in value]
    if kind is dict and TYPE not in value and all(type(key) is str for key in value):
        return {valid_text(key): encode(item, above) for key, item in value.items()}
    return _standard(value, above) or _instance(value, above)


def _tagged(name: str, value: Any, **more: Any) -> dict[str, Any]:
    return {TYPE: name, "value": value, **more}


def _standard(value: Any, above: tuple[int, ...]) -> dict[str, Any] | None:
    kind = type(value)
    if kind is datetime and isinstance(value.tzinfo, ZoneInfo):
        return _tagged("datetime", value.isoformat(), zone=value.tzinfo.key)
    if kind in _TEXTS:
        return _tagged(kind.__name__, value.isoformat() if isinstance(value, date | time) else str(value))
    if kind is timedelta:
        return _tagged("timedelta", [value.days, value.seconds, value.microseconds])
    if kind in (bytes, bytearray):  # Bytes are stored as text, so that redaction can read them.
        return _tagged(kind.__name__, value.decode("latin-1"))
    if isinstance(value, PurePath):
        return _tagged("Path", valid_text(str(value)))
    if kind in _SEQUENCES.values():
        items = [encode(item, above) for item in value]
        return _tagged(kind.__name__, sorted(items, key=repr) if kind in (set, frozenset) else items)
    # A pair is stored as `{key: value}` where possible, so that it can be redacted by name.
    if isinstance(value, dict):
        pairs = [
            {valid_text(key): encode(item, above)}
            if type(key) is str
            else [encode(key, above), encode(item, above)]
            for key, item in value.items()
        ]
        return _tagged("OrderedDict" if kind is OrderedDict else "dict", pairs)
    return None


def _instance(value: Any, above: tuple[int, ...]) -> dict[str, Any]:
    kind = type(value)
    name = name_of(kind)
    if isinstance(value, Enum):
        return _tagged(name, encode(value.value, above))
    if isinstance(value, BaseException):
        return encode_error(value, above)
    if _is_model(kind):
        fields = {**vars(value), **(value.__pydantic_extra__ or {})}
        known = {k: v for k, v in fields.items() if k in kind.model_fields or k not in vars(value)}
        return _tagged(name, encode(known, above), given=sorted(value.model_fields_set))
    if _is_named_tuple(kind):
        return _tagged(name, encode(value._asdict(), above))
    for base, plain in _BASES.items():  # such as LangChain's `message.text`
        if isinstance(value, base):
            return _tagged(name, encode(plain(value), above))
    if (names := _field_names(kind)) is not None:
        return _tagged(name, encode({n: getattr(value, n) for n in names if hasattr(value, n)}, above))
    try:
        # An array's repr omits items, so its list is stored.
        described = value.tolist() if hasattr(value, "tolist") else repr(value)
    except Exception:
        described = name
    if isinstance(described, str) and (collected := _collected.get()) is not None:
        collected.append(value)
    return _tagged("opaque", encode(described, above), of=name)


@contextmanager
def collecting() -> Iterator[list[Any]]:
    """Collects the objects that could only be encoded as their repr inside the block."""
    found: list[Any] = []
    token = _collected.set(found)
    try:
        yield found
    finally:
        _collected.reset(token)


def reprs_in(encoded: Any) -> list[str]:
    """Returns the reprs that replace objects in an encoded value."""
    if _is_opaque(encoded) and isinstance(encoded["value"], str):
        return [encoded["value"]]
    items = encoded.values() if type(encoded) is dict else encoded if type(encoded) is list else ()
    return [found for item in items for found in reprs_in(item)]


def encode_error(error: BaseException, above: tuple[int, ...] = ()) -> dict[str, Any]:
    fields = {key: encode(item, above) for key, item in vars(error).items() if not key.startswith("__")}
    if isinstance(error, OSError) and error.filename is not None:
        fields["filename"] = encode(error.filename, above)
    return _tagged(
        "error",
        valid_text(str(error)),
        classes=[name_of(kind) for kind in type(error).__mro__ if issubclass(kind, BaseException)],
        args=encode(list(error.args), above),
        fields={key: item for key, item in fields.items() if not _is_opaque(item)},
    )


def _is_opaque(encoded: Any) -> bool:
    return isinstance(encoded, dict) and encoded.get(TYPE) == "opaque"


def untyped(encoded: Any) -> Any:
    """Removes the type tags from an encoded value, leaving plain JSON."""
    if type(encoded) is list:
        return [untyped(item) for item in encoded]
    if type(encoded) is not dict:
        return encoded
    if TYPE not in encoded:
        return {key: untyped(item) for key, item in encoded.items()}
    if encoded[TYPE] in ("dict", "OrderedDict"):
        return {str(untyped(key)): untyped(item) for key, item in _pairs(encoded["value"])}
    return untyped(encoded["value"])


def as_json(value: Any) -> Any:
    return untyped(encode(value))


def _pairs(pairs: list[Any]) -> list[Any]:
    return [next(iter(pair.items())) if type(pair) is dict else pair for pair in pairs]


def decode(encoded: Any) -> Any:
    """Rebuilds an encoded value, or raises `NotRebuilt`."""
    if type(encoded) is list:
        return [decode(item) for item in encoded]
    if type(encoded) is not dict:
        return encoded
    if TYPE not in encoded:
        return {key: decode(item) for key, item in encoded.items()}
    try:
        return _decode_tagged(encoded[TYPE], encoded["value"], encoded)
    except NotRebuilt:
        raise
    except Exception as error:
        raise NotRebuilt(f"its {encoded[TYPE]} cannot be rebuilt ({error})") from error


def _decode_tagged(name: str, value: Any, encoded: dict[str, Any]) -> Any:
    if name == "opaque":
        raise NotRebuilt(f"it holds a {encoded['of']}, which is not plain data")
    if name == "error":
        return decode_error(encoded)
    if name in _FROM_TEXT:
        made: Any = _FROM_TEXT[name](value)
        return made.astimezone(ZoneInfo(encoded["zone"])) if "zone" in encoded else made
    if name == "timedelta":
        return timedelta(*value)
    if name in _SEQUENCES:
        return _SEQUENCES[name](decode(value))
    if name in ("dict", "OrderedDict"):
        pairs = [(decode(key), decode(item)) for key, item in _pairs(value)]
        return dict(pairs) if name == "dict" else OrderedDict(pairs)
    if (kind := loaded_class(name)) is None:
        raise NotRebuilt(f"its class {name} is not loaded; import it before the call")
    return _rebuilt_instance(kind, decode(value), encoded.get("given"))


def _rebuilt_instance(kind: Any, value: Any, given: list[str] | None) -> Any:
    if issubclass(kind, Enum):
        return kind(value)
    if _is_named_tuple(kind):
        return tuple.__new__(kind, [value[field] for field in kind._fields])
    names = _field_names(kind)
    is_basic = type(value) in _BASES and issubclass(kind, type(value))
    if hasattr(kind, "__del__") or not (names is not None or is_basic or _is_model(kind)):
        raise NotRebuilt(f"{name_of(kind)} is not plain data")
    if is_basic:
        return _basic(kind, value)
    if names is None:
        if kind.__pydantic_root_model__:
            return kind.model_construct(value["root"])
        return kind.model_construct(set(given or ()), **value)
    made = object.__new__(kind)
    for field in names:
        if field in value:
            object.__setattr__(made, field, value[field])
    return made


def _basic(kind: Any, value: Any) -> Any:
    """Rebuilds a subclass of str, int, float or list.

    If that needs its constructor, the plain value is returned.
    """
    try:
        made: Any = type(value).__new__(kind, value)
    except TypeError:
        return value
    if isinstance(value, list):
        list.extend(made, value)
    return made


def decode_error(encoded: dict[str, Any]) -> BaseException:
    """Rebuilds an error.

    If its class is not loaded, a class of that name is derived from its nearest loaded base.
    """
    # Version 0.1 stored otelreplay's own errors with their module path, which may have changed since.
    message, names = encoded["value"], [_without_own_module(name) for name in encoded["classes"]]
    try:
        args = decode(encoded.get("args", [message]))
    except NotRebuilt:
        args = [message]
    for name in names:
        kind = loaded_class(name)
        if kind is None or not issubclass(kind, BaseException) or hasattr(kind, "__del__"):
            continue
        with suppress(Exception):
            if name == names[0] and str(error := _error(kind, args, encoded)) == message:
                return error
        with suppress(Exception):
            return _error(_stand_in_class(names[0], kind, message), args, encoded)
    return _error(_stand_in_class(names[0], Exception, message), args, encoded)


def _stand_in_class(name: str, base: type, message: str) -> type:
    module, _, path = name.rpartition(":")
    members = {"__module__": module or "builtins", "__qualname__": path, "__str__": lambda _: message}
    return type(path.rpartition(".")[2], (base,), members | {"_is_stand_in": True})


def _error(kind: Any, args: list[Any], encoded: dict[str, Any]) -> BaseException:
    builtin = next(b for b in kind.__mro__ if b.__module__ == "builtins" and "_is_stand_in" not in vars(b))
    error: BaseException = builtin.__new__(kind, *args)
    builtin.__init__(error, *args)
    for key, item in encoded.get("fields", {}).items():
        with suppress(NotRebuilt):
            if key == "filename" and isinstance(error, OSError):
                error.filename = decode(item)
            else:
                vars(error)[key] = decode(item)
    return error


def name_of(kind: type) -> str:
    """Returns `module:Class`. Our own errors omit the submodule, so that recordings survive a move."""
    name = f"{kind.__module__}:{kind.__qualname__}"
    return _without_own_module(name) if issubclass(kind, BaseException) else name


def _without_own_module(name: str) -> str:
    module, _, path = name.partition(":")
    return f"otelreplay:{path}" if module.startswith("otelreplay.") else name


def loaded_class(name: str) -> type | None:
    module, _, path = name.partition(":")
    found: Any = sys.modules.get(module)
    for part in path.split("."):
        found = getattr(found, "__dict__", {}).get(part)
    if isinstance(found, type):
        return found
    # The class is local to a function or has no name in its module, so use the latest class of that name.
    latest, seen, waiting = None, set(), deque([object])
    while waiting:
        for kind in type.__subclasses__(waiting.popleft()):
            if id(kind) not in seen:
                seen.add(id(kind))
                waiting.append(kind)
                if kind.__qualname__ == path and name_of(kind) == name and "_is_stand_in" not in vars(kind):
                    latest = kind
    return latest


def _is_model(kind: type) -> bool:
    pydantic = sys.modules.get("pydantic.main")
    return pydantic is not None and issubclass(kind, pydantic.BaseModel)


def _is_named_tuple(kind: type) -> bool:
    return issubclass(kind, tuple) and hasattr(kind, "_fields")


def _field_names(kind: Any) -> list[str] | None:
    if dataclasses.is_dataclass(kind):
        return [field.name for field in dataclasses.fields(kind)]
    return list(kind.__slots__) if name_of(kind) in _SLOTTED else None
