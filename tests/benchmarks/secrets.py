"""Measures redaction's two error rates and its cost: `python -m tests.benchmarks.secrets [--list] [--speed]`.

The public data is read from the folder in OTELREPLAY_TEST_DATA.
"""

import base64
import json
import os
import random
import string
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

from otelreplay.content.redaction.redactor import Redactor
from otelreplay.content.redaction.rules.scanner import find_secrets
from otelreplay.content.redaction.suspects import suspects
from otelreplay.model.span import Span
from tests.benchmarks import secret_forms as forms

BASE62 = string.ascii_letters + string.digits
WORDS = ["harbor", "maple", "violet", "copper", "meadow", "falcon", "lantern", "pepper"]
DEPTHS = range(3)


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
    """Redacts the text as capture does, including the prefilter."""
    return redactor.span(Span("0" * 32, "0" * 16, None, "s", 1, 2, {"x": text}))[0].attributes["x"]


def planted(templates, seed, rounds):
    """Yields each form's label, a text in that form, and the secret in it."""
    rng = random.Random(seed)
    for label, template in templates.items():
        for _ in range(rounds):
            for kind in ("key", "hex", "base64", "symbols", "chosen"):
                # Under a name such as "token", a word with a number is data by design.
                name = rng.choice(forms.NAMES if kind == "chosen" else forms.NAMES + forms.WEAK_NAMES)
                secret = made_up(kind, rng)
                yield label, template.replace("NAME", name).replace("@", secret), secret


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
                if stored(text := escaped(template.replace("@", value), depth), redactor) != text:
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


def contents(size):
    rng = random.Random(1)
    prose = "the order was shipped to a customer " * (size // 36)
    image = base64.b64encode(rng.randbytes(size * 3 // 4)).decode()

    def lines(line):
        return "".join(line() for _ in range(size // len(line())))

    def secret():
        return f" password={made_up('key', rng)[:20]} "

    return {
        "prose": prose,
        "prose, and next_page_token: 5": prose + " next_page_token: 5",
        "prose, and a secret": prose + secret(),
        "an image": image,
        "an image, and a secret": image + secret(),
        "a secret of that size": "api_key=" + image,
        "a secret in JSON, six levels deep": escaped(prose + secret(), 6),
        "backslashes after a name": "password" + "\\" * size + secret(),
        "names without secrets": lines(lambda: 'page_token: 5, password: see the wiki; "secret": 1 '),
        "a secret in every 4 KB": lines(lambda: prose[:4000] + secret()),
        "a secret in every 1 KB": lines(lambda: prose[:1000] + secret()),
        "nothing but cursors": lines(lambda: f'"next_page_token": "{made_up("hex", rng)}", '),
        "nothing but secrets": lines(secret),
    }


def speed():
    from opentelemetry.sdk.trace import TracerProvider

    import otelreplay

    with tempfile.TemporaryDirectory() as folder:
        provider = TracerProvider()
        provider.add_span_processor(otelreplay.ParquetSpanProcessor(store=folder, run="r"))

        def cost(text):
            span = provider.get_tracer("a").start_span("chat", attributes={"gen_ai.operation.name": "chat"})
            span.set_attribute("gen_ai.prompt", text)
            began = time.thread_time()
            span.end()
            return (time.thread_time() - began) * 1000

        sizes = [contents(500_000), contents(2_000_000)]
        for label in sizes[0]:
            costs = [[min(cost(texts[it]) for _ in range(3)) for it in (label, "prose")] for texts in sizes]
            print(f"{label}: " + ", ".join(f"{own:.1f} ms ({own / plain:.1f}x)" for own, plain in costs))
        provider.shutdown()


def main(is_listed=False):
    redactor = Redactor()
    for title, measure, templates in (
        ("Secrets kept, in view", missed, forms.SECRETS),
        ("Secrets kept, held out", missed, forms.HELD_OUT_SECRETS),
        ("Data redacted, in view", hidden, forms.DATA),
        ("Data redacted, held out", hidden, forms.HELD_OUT_DATA),
    ):
        found, total = measure(templates, 1000, 10, redactor)
        counts = Counter({label: len(texts) for label, texts in found.items()})
        print(f"{title}: {counts.total()} of {total} in {len(templates)} forms {dict(counts)}", flush=True)
        for texts in found.values() if is_listed else ():
            print(f"    {texts[0]!r}")
    if folder := os.environ.get("OTELREPLAY_TEST_DATA"):
        on_public_data(Path(folder), redactor, is_listed)


if __name__ == "__main__":
    speed() if "--speed" in sys.argv else main("--list" in sys.argv)
