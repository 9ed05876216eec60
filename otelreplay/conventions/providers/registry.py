"""The list of providers' wire formats."""

from otelreplay.conventions.providers import (
    anthropic,
    bedrock,
    cohere,
    gemini,
    ollama,
    opaque,
    openai_chat,
    openai_responses,
)
from otelreplay.conventions.providers.base import WireFormat

FORMATS: tuple[WireFormat, ...] = (
    *openai_chat.FORMATS,
    *openai_responses.FORMATS,
    *anthropic.FORMATS,
    *gemini.FORMATS,
    *bedrock.FORMATS,
    *ollama.FORMATS,
    *cohere.FORMATS,
    *opaque.FORMATS,
)

_BY_NAME = {each.name: each for each in FORMATS}


def format_of(api: str) -> WireFormat:
    """A model with no HTTP API, such as one that LangChain wraps, is recorded in OpenAI's chat format."""
    return _BY_NAME.get(api, openai_chat.CHAT)
