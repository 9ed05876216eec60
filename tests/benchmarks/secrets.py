"""Measures redaction's two error rates: `python -m tests.benchmarks.secrets [--list]`.

The public data is read from the folder in OTELREPLAY_TEST_DATA.
"""

import base64
import json
import os
import random
import string
import sys
from collections import Counter
from itertools import count
from pathlib import Path

from otelreplay.content.redaction.redactor import Redactor
from otelreplay.content.redaction.rules.scanner import find_secrets
from otelreplay.content.redaction.suspects import suspects
from otelreplay.model.span import Span
from tests.benchmarks import secret_forms as forms
from tests.benchmarks import secret_forms_2 as second
from tests.benchmarks import secret_forms_3 as third

BASE62 = string.ascii_letters + string.digits
WORDS = ["harbor", "maple", "violet", "copper", "meadow", "falcon", "lantern", "pepper"]
DEPTHS = range(4)
_traces = count(1)


def made_up(kind, rng):
    def drawn(letters, length):
        return "".join(rng.choices(letters, k=length))

    return {
        "key": lambda: drawn(BASE62, rng.choice([20, 32, 40])),
        "hex": lambda: drawn("0123456789abcdef", 32),
        "base64": lambda: base64.b64encode(rng.randbytes(32)).decode(),
        "symbols": lambda: drawn(BASE62, 5) + "7!" + drawn(BASE62 + "#$%^*@&(?", 8) + drawn(BASE62, 2),
        "chosen": lambda: rng.choice(WORDS).title() + drawn(string.digits, 4),
        "word": lambda: rng.choice(WORDS),
        "slug": lambda: f"{rng.choice(WORDS)}-{rng.choice(WORDS)}-{rng.randrange(100)}",
        "number": lambda: str(rng.randrange(1000, 9000)),
        "ticket": lambda: f"INC{rng.randrange(10**6):07}",
    }[kind]()


def escaped(text, depth):
    for _ in range(depth):
        text = json.dumps({"content": text, "after": "kept"})
    return text


def stored(text, redactor):
    """Redacts the text as capture does. Each has its own trace, so that no secret is known from another."""
    span = Span(f"{next(_traces):032x}", "0" * 16, None, "s", 1, 2, {"x": text})
    return redactor.span(span)[0].attributes["x"]


def planted(templates, seed, rounds):
    """Yields each form's label, a text in that form, and the secret in it."""
    rng = random.Random(seed)
    for label, template in templates.items():
        for _ in range(rounds):
            for kind in ("key", "hex", "base64", "symbols", "chosen"):
                # Under a name such as "token", a word with a number is data by design.
                name = rng.choice(forms.NAMES if kind == "chosen" else forms.NAMES + forms.WEAK_NAMES)
                secret = made_up(kind, rng)
                yield (
                    label,
                    template.replace("NAME", name).replace("@", secret).replace(forms.AT, "@"),
                    secret,
                )


def is_left(secret, text):
    """Any six characters of the secret count."""
    return any(secret[at : at + 6] in text for at in range(len(secret) - 5))


def missed(templates, seed, rounds, redactor):
    """Returns the texts that keep their secret, by form, and the number of texts."""
    found, total = {}, 0
    for label, text, secret in planted(templates, seed, rounds):
        for depth in DEPTHS:
            total += 1
            if is_left(secret, stored(escaped(text, depth), redactor)):
                found.setdefault(label, []).append(escaped(text, depth))
    return found, total


def hidden(templates, seed, rounds, redactor):
    """Returns the texts whose ordinary value is redacted, by form, and the number of texts."""
    rng, found, total = random.Random(seed), {}, 0
    for label, (template, kind) in templates.items():
        for _ in range(rounds):
            value = made_up(kind, rng)
            for depth in DEPTHS:
                total += 1
                if (
                    stored(
                        text := escaped(template.replace("@", value).replace(forms.AT, "@"), depth), redactor
                    )
                    != text
                ):
                    found.setdefault(label, []).append(text)
    return found, total


def public_texts(folder):
    """Returns the distinct strings in the public JSON files."""
    texts = set()

    def collect(value):
        if isinstance(value, str):
            texts.add(value)
        elif isinstance(value, dict | list):
            for item in value.values() if isinstance(value, dict) else value:
                collect(item)

    for path in sorted(folder.rglob("*.json*")):
        content = path.read_text("utf-8")
        try:
            collect(json.loads(content))
        except ValueError:
            collect([json.loads(line) for line in content.splitlines() if line.strip()])
    return sorted(texts)


def on_public_data(folder, redactor, is_listed):
    texts, rng = public_texts(folder), random.Random(1)
    changed = [text for text in texts if stored(text, redactor) != text]
    values = {
        text[it.start : it.end]: text[max(0, it.start - 40) : it.start]
        for text in changed
        for it in find_secrets(text)
    }
    size = sum(map(len, texts)) / 1e6
    print(
        f"Public data: {len(changed)} of {len(texts)} texts ({size:.1f} MB) change, in {len(values)} values"
    )
    warned = {
        value: text[max(0, at - 30) : at] for text in texts if " " in text for at, value in suspects(text)
    }
    print(f"Public data: {len(warned.keys() - values.keys())} more values in its prose look like secrets")
    for value, before in (values | warned).items() if is_listed else ():
        print(f"    {value in values} {before!r} {value[:40]!r}")
    hosts, left, total = [text for text in texts if 200 < len(text) < 20_000], 0, 0
    for _, text, secret in planted(forms.SECRETS | forms.HELD_OUT_SECRETS, 2, 2):
        host = rng.choice(hosts)
        at = host.find(" ", rng.randrange(len(host))) + 1
        inserted = json.dumps(f"\n{text}\n")[1:-1] if host.startswith(("{", "[")) else f"\n{text}\n"
        left, total = left + is_left(secret, stored(host[:at] + inserted + host[at:], redactor)), total + 1
    print(f"Public data: {left} of {total} secrets planted in its texts are kept")


def main(is_listed=False):
    redactor = Redactor()
    for title, measure, templates in (
        ("Secrets kept, set 1", missed, forms.SECRETS | forms.HELD_OUT_SECRETS),
        ("Data redacted, set 1", hidden, forms.DATA | forms.HELD_OUT_DATA),
        ("Secrets kept, set 2", missed, second.SECRETS),
        ("Data redacted, set 2", hidden, second.DATA),
        ("Secrets kept, set 3", missed, third.SECRETS),
        ("Data redacted, set 3", hidden, third.DATA),
    ):
        found, total = measure(templates, 1000, 4, redactor)
        counts = Counter({label: len(texts) for label, texts in found.items()})
        print(f"{title}: {counts.total()} of {total} in {len(templates)} forms {dict(counts)}", flush=True)
        for texts in found.values() if is_listed else ():
            print(f"    {texts[0]!r}")
    if folder := os.environ.get("OTELREPLAY_TEST_DATA"):
        on_public_data(Path(folder), redactor, is_listed)


if __name__ == "__main__":
    main("--list" in sys.argv)
