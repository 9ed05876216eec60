"""Tells which hosts, clients and paths belong to a model's API, whether or not its bodies can be read.

A match here is enough to hold a request back in a replay. So each path is one that no ordinary app would use.
"""

import re

_HOSTS = re.compile(
    r"""(?x)
    (?:.+\.)?api\.(?:openai|anthropic|cohere|deepseek|groq|voyageai|deepinfra|ai21)\.com
    | api\.(?:mistral|cohere|x|together|fireworks|perplexity|cerebras|sambanova|jina|moonshot|z)\.ai
    | codestral\.mistral\.ai | api\.together\.xyz | openrouter\.ai | ai-gateway\.vercel\.sh
    | gateway\.ai\.cloudflare\.com | models\.github\.ai | integrate\.api\.nvidia\.com
    | (?:router|api-inference)\.huggingface\.co | .+\.endpoints\.huggingface\.cloud
    | generativelanguage\.googleapis\.com | (?:.+-)?aiplatform\.(?:.+\.)?googleapis\.com
    | .+\.(?:openai|services\.ai|models\.ai|inference\.ai)\.azure\.com
    | (?:.+\.)?bedrock-(?:runtime|agent-runtime|mantle)(?:-fips)?\..+\.(?:amazonaws\.com|api\.aws)
    | dashscope(?:-intl)?\.aliyuncs\.com
    """
)
# The User-Agent of each provider's SDK. Whatever it sends goes to a model's host, even through a gateway.
_CLIENTS = re.compile(
    r"(?:Async)?(?:(?:Azure|Bedrock)?OpenAI|Anthropic\w*|Groq)/Python"
    r"|google-genai-sdk/|ollama-python/|mistral-client-python/|cohere/"
)
_SIGNED_FOR_BEDROCK = "/bedrock/aws4_request"
_PATHS = re.compile(
    r"""(?x)(?:
    /chat/completions | /fim/completions | /v1/agents/completions
    | /v1/(?:completions|embeddings|moderations|rerank)
    | /responses/(?:compact|input_tokens|resp_[^/]+(?:/cancel|/input_items)?)
    | /v1/conversations/conv_[^/]+(?:/items(?:/[^/]+)?)?
    | /messages/count_tokens | /upload/v1(?:alpha|beta)/files
    | /audio/(?:speech|transcriptions|translations) | /images/(?:generations|edits|variations)
    | :(?:generateContent|streamGenerateContent|countTokens|computeTokens|embedContent|batchEmbedContents)
    | /(?:models|endpoints)/[^/]+:(?:predict|rawPredict|streamRawPredict|predictLongRunning)
    | /model/.+/(?:converse|converse-stream|invoke|invoke-with-response-stream|count-tokens)
    )/?$"""
)
_SOCKET_PATHS = re.compile(r"(?:/responses|/(?:v1|openai)/(?:realtime|live)\b.*|\.BidiGenerate\w+)/?$")
_GRPC_METHODS = re.compile(
    r"/(?:google\.ai\.generativelanguage\.|google\.cloud\.aiplatform\.\w+\.(?:Prediction|LlmUtility)Service/"
    r"|xai_api\.|inference\.GRPCInferenceService/|tensorflow\.serving\.PredictionService/|nvidia\.riva\.)"
)
# OTLP, and the OpenAI Agents SDK's own tracing, which goes to OpenAI's host.
_TELEMETRY = re.compile(r"/v1/(?:traces|metrics|logs)(?:/ingest)?/?$")

PATH_PATTERN = _PATHS.pattern


def is_model_host(host: str) -> bool:
    return _HOSTS.fullmatch(host.lower().rstrip(".")) is not None


def is_model_client(user_agent: str, authorization: str) -> bool:
    return _CLIENTS.search(user_agent) is not None or _SIGNED_FOR_BEDROCK in authorization


def is_model_path(path: str) -> bool:
    return _PATHS.search(path) is not None


def is_model_socket(host: str, path: str) -> bool:
    return is_model_host(host) or _SOCKET_PATHS.search(path) is not None


def is_model_rpc(host: str, method: str) -> bool:
    return is_model_host(host) or _GRPC_METHODS.match(method) is not None


def is_telemetry(path: str) -> bool:
    return _TELEMETRY.search(path) is not None
