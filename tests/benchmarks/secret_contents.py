"""The contents that cost redaction the most: many secrets, one huge secret, and many near misses."""

import base64
import json
import random
import string

_PIECES = [
    *(
        "password",
        "token",
        "key",
        "Bearer ",
        "name",
        "value",
        "secret",
        "auth",
        "cookie",
        "sk-",
        "api_",
        "://",
    ),
    *("next_page_token", '\\"', "%20", "&quot;", *"=: \"'\\\n,;[]{}<>/-_.&?@a1B"),
]


def contents(size):
    """Returns texts of about this size, by label. The first is the plain one."""
    rng = random.Random(1)
    prose = "the order was shipped to a customer " * (size // 36)
    image = base64.b64encode(rng.randbytes(size * 3 // 4)).decode()

    def key():
        return "".join(rng.choices(string.ascii_letters + string.digits, k=20))

    def secret():
        return f" password={key()} "

    def lines(line):
        return "".join(line() for _ in range(size // len(line())))

    def repeated(unit):
        return unit * (size // len(unit))

    nested = prose + secret()
    for _ in range(6):
        nested = json.dumps({"content": nested})
    return {
        "prose": prose,
        "prose, and next_page_token: 5": prose + " next_page_token: 5",
        "prose, and a secret": prose + secret(),
        "an image": image,
        "an image, and a secret": image + secret(),
        "a secret in JSON, six levels deep": nested,
        "a secret of that size": "api_key=" + image,
        "a key of that size": "sk-" + lines(key),
        "a quoted secret full of escapes": 'password="' + repeated('a\\"') + '"',
        "a private key of that size": "-----BEGIN PRIVATE KEY-----\\n" + lines(lambda: key() + "\\n"),
        "a secret in every 16 KB": lines(lambda: prose[:16_000] + secret()),
        "a secret in every 1 KB": lines(lambda: prose[:1000] + secret()),
        "nothing but secrets": lines(secret),
        "a column of secrets": "user,password\n" + lines(lambda: f"ann,{key()}\n"),
        "UTF-16 with secrets": lines(secret)[: size // 2].encode("utf-16-le").decode(),
        "nothing but cursors": lines(lambda: f'"next_page_token": "{key()}", '),
        "names without secrets": repeated('page_token: 5, password: see the wiki; "secret": 1 '),
        "password= repeated": repeated("password="),
        "next_page_token: repeated": repeated("next_page_token: "),
        "Bearer repeated": repeated("Bearer "),
        "key repeated": repeated('"key": "'),
        "quotes after a name": "password=" + repeated('"'),
        "backslashes after a name": "password" + repeated("\\") + secret(),
        "a random mix of names and marks": "".join(rng.choices(_PIECES, k=size // 2))[:size],
    }
