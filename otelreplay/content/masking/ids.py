"""Recognises generated ids and memory addresses by their shape and by the text around them."""

import re

from otelreplay.content.randomness import random_length, random_pieces

_HEX = "[0-9a-fA-F]"
UUID = rf"{_HEX}{{8}}-{_HEX}{{4}}-{_HEX}{{4}}-{_HEX}{{4}}-{_HEX}{{12}}"
# Providers use these prefixes for calls, messages, reasoning and hosted tools. An uploaded file's id is
# data.
_PREFIXES = (
    "call_|toolu_|srvtoolu_|mcptoolu_|chatcmpl-|cmpl-|msg_|resp_|req_|fc_|rs_|pyd_ai_"
    "|mcp_|mcpl_|mcpr_|ctc_|ctco_|fco_|lsh_|apc_|cntr_|cfile_|conv_|container_"
)
# Applications also use these prefixes, for a workspace or a customer, so only OpenAI's format counts.
_SHORT_PREFIXES = "ws_|fs_|ci_|ig_|cu_|sh_"
ID = (
    rf"{UUID}|[0-9a-f]{{32}}|(?:{_PREFIXES})[A-Za-z0-9_]{{16,}}|tooluse_[A-Za-z0-9_-]{{22,}}"
    rf"|(?:{_SHORT_PREFIXES})[0-9a-f]{{24,}}"
)
ADDRESS = rf" at 0x{_HEX}{{6,16}}"

_CHECKSUM = re.compile(r"(?i)(?:md5|checksum|sha\d*|digest|hash|fingerprint)[a-z_]{0,4}(?: is)?\W{0,8}$")
_CHECKSUM_LENGTHS = (40, 64)  # SHA-1 and SHA-256
# These digits cannot be a simple counter.
_TIMESTAMP_OR_RANDOM_DIGITS = re.compile(r"(?<!\d)1[5-9]\d{8}(?:\d{3}){0,2}(?!\d)|\d{18}")
_END_OF_REPR = (">", "&gt;", "\\u003e")
_START_OF_REPR = re.compile(r"<[A-Za-z_][\w.]*(?: [\w.<>]+){0,3}$")


def is_generated(match: re.Match[str]) -> bool:
    """Whether a match of `ID` is a generated id.

    `call_center_queue_level_1` is a name, and a checksum is data.
    """
    text, whole, (start, end) = match[0], match.string, match.span()
    after = whole[end : end + 1]
    prefix, mark, rest = text.replace("cmpl-", "cmpl_").partition("_")
    if not mark:
        is_upload = (
            start > 4 and whole.endswith(("file-", "file_"), 0, start) and not _has_extension(whole, end)
        )
        return not is_upload and ("-" in text or (not after.isalnum() and _is_uuid_or_named_id(match)))
    if len(prefix) == 2 and prefix not in ("fc", "rs"):
        return not after.isalnum() and len(rest) not in _CHECKSUM_LENGTHS and not rest.isdigit()
    if prefix == "tooluse":  # Bedrock's ids may contain `_` and `-`.
        return random_length(rest) >= 4
    is_random = any(len(piece) >= 8 and not piece.isdigit() for piece in random_pieces(rest))
    return is_random or _TIMESTAMP_OR_RANDOM_DIGITS.search(rest) is not None


def is_checksum(text: str, before: str) -> bool:
    """One MD5 hash in 32 has the version bits of a UUID, so the preceding words decide which it is."""
    return len(text) == 32 and text.isalnum() and _CHECKSUM.search(before) is not None


def is_in_repr(match: re.Match[str]) -> bool:
    """Whether a match of `ADDRESS` is in a Python repr, such as `<Client object at 0x7f3a2c001d90>`."""
    whole, (start, end) = match.string, match.span()
    if whole.startswith(_END_OF_REPR, end):
        return True
    goes_on = whole.startswith((",", ";", ":", " "), end) and whole.find(">", end, end + 1000) >= 0
    opening = _START_OF_REPR.search(whole, max(0, start - 200), start) if goes_on else None
    return opening is not None and opening[0].count("<") > opening[0].count(">")


def _is_uuid_or_named_id(match: re.Match[str]) -> bool:
    """Whether 32 hex digits are a UUID, or follow `id='` as the id of a LangGraph interrupt does."""
    is_uuid = match[0][12] in "47" and match[0][16] in "89ab"
    return is_uuid or match.string.endswith("id='", 0, match.start())


def _has_extension(text: str, at: int) -> bool:
    return text.startswith(".", at) and text[at + 1 : at + 2].isalpha()
