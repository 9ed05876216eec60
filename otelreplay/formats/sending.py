"""The first release had the sender here."""

from otelreplay.formats.otlp.sending import Sender

__all__ = ["Sender"]
