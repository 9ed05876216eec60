"""The words without which no rule finds a secret.

Most spans have none, and the search for them costs a fifth of what the rules' own pattern does. A new name
or shape needs a cue here, which a test checks.
"""

from functools import cache

from otelreplay.content.prefilter import WordFinder, word_finder

LONGEST = 32  # bytes
_AT = ord("@")
_NAMES = "password passwd passphrase passcode authorization cookie secret credential creds sessid sessionid"
_BEFORE = {
    "key": "api access private subscription session sess account signing encryption master licence license"
    " auth app application client consumer admin service role shared storage hmac jwt deploy write function"
    " functions routing integration",
    "tokens": "access refresh auth api bearer security session bot github slack",
    "pw": "db sql pg redis smtp mail ftp ssh ldap admin root user auth proxy store key require",
}
# These also begin ordinary words, such as "author" and "tokens", so what follows them counts.
_SHORT_NAMES = "token auth pass pwd psk"
_SUFFIXES = "val str bas dat b64 pla con pro sta dev tes old new"
# No name is followed by + or /, and without them an image in base64 spells fewer cues by chance.
_NOT_LETTERS = [
    chr(code) for code in range(256) if code > 127 or not (chr(code).isalpha() or chr(code) in "+/")
]
_PLACES = (
    "passs",
    "pwds",
    "identified by",
    "bearer ",
    "basic ",
    "sig=",
    "signature=",
    "key=",
    "@tcp(",
    "@unix(",
)
_LOGINS = "login authenticat securestring -passin -passout :5432: sudo sqlplus expdp impdp sqlldr"
_EXACT = (
    "_KEY _PAT _PW sk- k_live_ k_test_ AKIA ASIA AIza ya29. ghp_ gho_ ghu_ ghs_ ghr_ xoxa- xoxb- xoxe- xoxp-"
    " xoxr- xoxs- github_pat_ glpat- lsv2_ tvly- pplx- xai- GOCSPX- pypi-AgE hf_ gsk_ npm_ r8_ whsec_ shpat_"
    " dop_v1_ SG. -----BEGIN .eyJ hooks.slack /api/webhooks/ mysql mariadb sshpass mongo redis-cli sqlcmd"
    " curl ldapsearch ldapadd ldapmodify ldapdelete ldapwhoami unzip mosquitto_"
)


def has_cue(data: bytes, is_whole: bool = True) -> bool:
    """A name at the very end of the bytes is not found, so a caller adds a byte where one may stand there."""
    # An @ ends a URL's password. Among the words, a single byte would make them ten times as slow to compile.
    if _AT in data and (not is_whole or data.find(b"/", 0, data.rfind(_AT)) >= 0):
        return True
    return bool(_finder()(data))


@cache
def _finder() -> WordFinder:
    words = [*_NAMES.split(), *_LOGINS.split(), *_PLACES]
    for ending, starts in _BEFORE.items():
        words += [start + gap + ending for start in starts.split() for gap in ("", *"_ .-")]
    words += [name + after for name in _SHORT_NAMES.split() for after in (*_NOT_LETTERS, *_SUFFIXES.split())]
    words += ["u0000", r"\x00", *(f"\0{letter}\0" for letter in "aeiouprstwx_-")]  # UTF-16
    return word_finder(_EXACT.encode().split(), [word.encode("latin-1") for word in words], stops=True)
