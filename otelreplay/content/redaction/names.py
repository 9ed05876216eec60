"""The names under which a secret is kept, whatever the syntax around them."""

import re
from functools import lru_cache
from typing import NamedTuple

REDACTED = "[REDACTED]"

# A name that ends in one of these holds a secret, even if the value is a plain word.
_STRONG = (
    r"(?:api|secret|access|private|subscription)[_ .-]?key|(?:client|api|app|webhook)[_ .-]?secret"
    r"|pass(?:word|wd|phrase)|pwd|authorization|set-cookie|identified by"
    r"|(?:db|sql|pg|redis|smtp|mail|ftp|ssh|ldap|admin|root|user|auth|proxy|store|key|require)[_.-]?(?:pass|pw)"
    r"|(?:access|refresh|auth|api|bearer|security|session|bot|github|slack)[_.-]?token"
)
# These name ordinary data too, so the value must also look generated.
_WEAK = (
    r"token|secret|credential|creds|auth|pass|passcode|psk|(?:session|sess)[_.-]?key|(?:php|j)sess(?:ion)?id"
    r"|(?:account|signing|encryption|master|licen[cs]e|auth|app|application|client|consumer|admin|service|role"
    r"|shared|storage|hmac|jwt|deploy|write|functions?|routing|integration)[_ .-]?key|(?-i:_KEY|_PAT|_PW)"
)
_SUFFIX = (
    r"(?:[_.-]?(?:[0-9]{1,2}|value|string|base|data|b64|base64|plain|confirm|confirmation"
    r"|prod|production|staging|dev|test|old|new))?"
)
# These patterns are for both RE2 and `re`, and ignore case. "tokens" is left out, since it is a count.
STRONG = rf"(?:(?:{_STRONG}|cookie)s?{_SUFFIX})"
WEAK = rf"(?:(?:{_WEAK}|secrets|credentials){_SUFFIX})"

_ENDING = re.compile(rf"(?i)(?:(?P<strong>{_STRONG})|{_WEAK}|cookie)(?P<suffix>s?{_SUFFIX})$")
_NOT_SECRET = re.compile(
    r"(?i)page|next|prev|continu|cursor|sync|resume|idempot|progress|stop|eos|bos|pad|tokens$|public|publishable"
    r"|(?:cache|partition|sort|primary|foreign|object|s3|file|row|hash|range|group|project|issue|dedup)_key"
    r"|(?:existing|pull|tls)[_-]?secret|(?:[a-z]|boarding.|season.|day.|first.|second.)pass$"
)
_ACTION = re.compile(r"(?i)(?:reset|change|forgot|update|get|check|verify|validate|rotate|revoke|create)[_-]")
_SAME_SECRET = re.compile(r"(?i)[_.-]?(?:[0-9]*|confirm|confirmation|old|new|plain)")
_LONGEST = 64


class Name(NamedTuple):
    text: str  # in lower case
    is_strong: bool  # A plain word under this name is a secret too.
    is_action: bool  # It may be the name of a function or an event, as `reset_password` is.


def secret_name(text: str) -> Name | None:
    """Returns the name if the text ends in one that may hold a secret."""
    return _secret_name(text[-_LONGEST:])


@lru_cache(maxsize=4096)
def _secret_name(text: str) -> Name | None:
    if (ending := _ENDING.search(text)) is None:
        return None
    word = re.split(r"[^\w-]", text[: ending.start()])[-1] + ending[0]
    if not ending["strong"] and _NOT_SECRET.search(word):
        return None
    stem = word[: len(word) - len(ending["suffix"])].lower()
    is_strong = bool(ending["strong"]) and _SAME_SECRET.fullmatch(ending["suffix"]) is not None
    return Name(stem, is_strong, _ACTION.match(word) is not None)
