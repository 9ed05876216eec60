"""A secret beside its name is redacted in every usual syntax, and the data around it is not."""

import json
import random
from urllib.parse import quote

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st

from otelreplay.content.redaction.first_release_rules import FirstReleaseRedactor, MatchingRedactor
from otelreplay.content.redaction.redactor import REDACTED, Redactor
from otelreplay.content.typed import encode
from otelreplay.playback.secrets import redacted
from tests.benchmarks import secret_forms as forms
from tests.benchmarks import secret_forms_2, secret_forms_3
from tests.benchmarks.secrets import escaped, hidden, made_up, missed, planted, stored

KEY = "Zq7x9" + "LmB4vT2cR8nW5kP"  # made up
SECRETS = forms.SECRETS | forms.HELD_OUT_SECRETS
# docs/accuracy.md names these.
KNOWN_ERRORS = {"git remote with a token", "pydantic error", "branch", "class", "secret's arn"}


@pytest.mark.slow
def test_no_form_keeps_its_secret():
    assert missed(SECRETS, 1, 1, Redactor())[0] == {}


def test_no_ordinary_form_is_redacted():
    assert hidden(forms.DATA | forms.HELD_OUT_DATA, 1, 3, Redactor())[0] == {}


@pytest.mark.slow
@pytest.mark.parametrize("later", [secret_forms_2, secret_forms_3], ids=["2", "3"])
def test_the_later_forms(later):
    errors = missed(later.SECRETS, 1, 1, Redactor())[0] | hidden(later.DATA, 1, 1, Redactor())[0]
    assert {label: texts[0] for label, texts in errors.items() if label not in KNOWN_ERRORS} == {}


TABLES = [
    'Sure, here:\nid,name,Password,role\r\n1,"Ann, B","@",admin\r\n2,bob,@,dev\r\nDone, thanks',
    "id;pwd;x\n1;@;2",
    "user\tpassword\nann\t@",
    "| user | password |\n|---|---|\n| ann | `@` |\n| bob | @ |\n| eve | expired |",
    "+----+----------+\n| id | password |\n+----+----------+\n|  1 | @    |\n+----+----------+",
    " id | password | x\n----+----------+--\n  1 | @    | 2\n(1 row)",
    "┃ user ┃ password ┃\n┡━━━━━━╇━━━━━━━━━━┩\n│ ann  │ @    │\n",
    '[["user", "password"], ["ann", "@"], ["bob", null], ["eve", "@"]]',
    '{"columns": ["password", "id"], "rows": [["@", 1], ["@", 2]], "next": ["a", "b"]}',
    "[('id', 'password'), (1, '@')]",
    "{'out': 'user,password\\nann,@', 'n': 1}",
    "INSERT INTO users (id, `password`, at) VALUES (1, '@', now()), (2, '@', NULL);",
    "<table><tr><th>User</th><th>Password</th></tr>\n<tr><td>ann</td><td>@</td></tr></table>",
]


@pytest.mark.parametrize("table", TABLES, ids=range(len(TABLES)))
def test_a_column_of_passwords_goes_and_the_other_cells_stay(table):
    text, expected, redactor = table.replace("@", "tulip"), table.replace("@", REDACTED), Redactor()
    for depth in range(4):
        assert stored(escaped(text, depth), redactor) == escaped(expected, depth)
    if text.startswith(('{"', '[["')):
        assert redacted(json.loads(text), redactor) == json.loads(expected)


def test_rows_that_are_tuples():
    rows = redacted(encode([("id", "api_key"), (1, KEY), (2, "none")]), Redactor())
    assert rows == encode([("id", "api_key"), (1, REDACTED), (2, "none")])


@pytest.mark.parametrize(
    "text",
    [
        "setting,value\npassword,\nport,eighty\nhost,db12345x",
        "| password | x |\n| port | 80 |",
        "f(\n  user, password,\n  timeout30, retries5x,\n)",
        "INSERT INTO u (a, password) VALUES (?, ?)",
        "user,password\nann,none\nThat is all\nTotal,amount1234",
        '[["x-api-key", ""], ["x-b3-traceid", "a"]]',
    ],
)
def test_what_only_resembles_such_a_column_stays(text):
    assert stored(text, Redactor()) == text


@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-16-be", "utf-32-le"])
def test_utf_16_that_was_decoded_as_utf_8(encoding):
    text = f'[db]\r\npassword = tulip\r\n{{"token": "{KEY}"}}\r\nport = 1'
    data = text.encode(encoding)
    expected = text.replace("tulip", REDACTED).replace(KEY, REDACTED).encode(encoding)
    for spell in (bytes.decode, repr):
        for depth in range(3):
            assert stored(escaped(spell(data), depth), Redactor()) == escaped(spell(expected), depth)
    assert Redactor().value(data) == expected


def test_the_processs_own_key_in_utf_16(monkeypatch):
    monkeypatch.setenv("SHOP_API_KEY", KEY)
    text, expected = (f"use {it}.".encode("utf-16-le").decode() for it in (KEY, REDACTED))
    assert stored(escaped(text, 1), Redactor()) == escaped(expected, 1)


@pytest.mark.slow
def test_a_second_pass_changes_nothing_and_the_quick_test_misses_nothing():
    redactor, rng = Redactor(), random.Random(1)
    pieces = [*PIECES, f"sk-{KEY}", "p\0w\0d\0=\0a\0", *'==::  ""\'\\\n,,;[]{}<>/é|()\t@', "]]>", "://a:"]
    for _ in range(4000):
        text = "".join(rng.choices(pieces, k=rng.randint(3, 16)))
        cleaned = redactor.text(text)
        assert redactor.text(cleaned) == cleaned
        assert cleaned == text or redactor.may_change(msgspec.msgpack.encode([text]))
        value = redactor.content({rng.choice(PIECES[:5]): text})
        assert redactor.content(value) == value


def test_the_result_depends_neither_on_escaping_nor_on_parsing_nor_on_a_second_pass():
    redactor = Redactor()
    for _, text, _ in planted(SECRETS, 2, 1):
        cleaned = redactor.text(text)
        assert redactor.text(cleaned) == cleaned
        assert redactor.text(escaped(text, 4)) == escaped(cleaned, 4)
        if text.startswith(('{"', '["', "[[")):
            assert redacted(json.loads(text), redactor) == json.loads(cleaned)


@pytest.mark.slow
def test_what_the_first_release_stored_can_be_brought_to_what_is_stored_today():
    older, newer = FirstReleaseRedactor().text, Redactor().text
    for _, text, _ in planted(SECRETS | {"code": "run `NAME=@` or NAME=@|a=1"}, 3, 1):
        today = MatchingRedactor().text(newer(text)) if REDACTED in older(text) else newer(text)
        assert newer(today) == newer(older(text))


@pytest.mark.parametrize(
    "form",
    [
        "password = @\nport = 80",
        "db:\n  password: @\n  port: 80",
        "mysql --password @ shop",
        "Uid=sa;Pwd=@;Database=shop",
        "<password>@</password><port>80</port>",
        '{"name": "DB_PASSWORD", "value": "@", "port": 80}',
        "Client(api_key=@).get_order(5)",
        "https://a.test/?password=@&order=5",
        "postgres://app:@" + "\0db/shop",
    ],
)
@pytest.mark.parametrize("secret", ["tulip", "pässwört1", "a1(b)c#d@e", "Zq9&kL3,mP2;xW7"])
def test_the_whole_secret_goes_and_nothing_else(form, secret):
    text, expected = (form.replace("@", it).replace("\0", "@") for it in (secret, REDACTED))
    assert stored(text, Redactor()) == expected
    assert json.loads(stored(json.dumps([text]), Redactor())) == [expected]


@pytest.mark.parametrize(
    "value",
    [
        [(b"host", b"a.test"), (b"x-api-key", KEY.encode())],
        {"env": [{"value": KEY, "name": "API_TOKEN"}]},
        {"password": KEY.encode()},
        ("mysql", "--password", KEY),
        ["mysql", "-u", "root", f"-p{KEY}"],
        ["curl", "-u", f"ann:{KEY}", "https://a.test"],
        ["sshpass", "-p", KEY],
        {"auth": ("ann", KEY)},
    ],
    ids=str,
)
def test_a_tools_python_values_are_redacted(value):
    assert KEY not in str(redacted(encode(value), Redactor()))
    assert KEY not in str(Redactor().value(value))


@pytest.mark.parametrize("password", ['Zq9"v\\K8&m é<3', "tulip!7x", "/q7Lm+B4vT2cR8nW5kPx"])
def test_the_processs_own_password_is_redacted_however_it_is_escaped(password, monkeypatch):
    monkeypatch.setenv("DB_PASSWORD", password)
    for spelling in (password, quote(password, safe="")):
        for depth in range(3):
            text, expected = (escaped(f"login failed for {it}.", depth) for it in (spelling, REDACTED))
            assert stored(text, Redactor()) == expected


def test_a_variable_that_is_a_word_or_a_path_is_not_redacted_everywhere(monkeypatch):
    for name, value in {
        "DB_PASSWORD": "postgres",
        "PWD": "/srv/app2024/x1",
        "SSH_KEY": "/home/a1/id_ed25519",
    }.items():
        monkeypatch.setenv(name, value)
    assert Redactor().text(text := "postgres in /srv/app2024/x1 with /home/a1/id_ed25519") == text


def test_an_image_is_left_whole_where_it_spells_a_keys_prefix():
    image = made_up("key", random.Random(1)) * 10
    assert Redactor().text(text := f"{image}/AIza{image}") == text


def test_a_secret_among_many_cursors_is_found():
    cursors = f'"next_page_token": "{KEY}", ' * 300
    assert Redactor().text(f'{cursors}"token": "{KEY}"') == f'{cursors}"token": "{REDACTED}"'


PIECES = [
    "password",
    "token",
    "Cookie",
    "--api-key",
    "Authorization",
    "name",
    "value",
    KEY,
    "1",
    "Basic ",
    "mysql -p",
]
FRAGMENT = st.lists(st.sampled_from([*PIECES, *"=: \"'\\\n,;[]{}<>/é", "</", "://a:", "@"]), max_size=10).map(
    "".join
)


@pytest.mark.slow
@given(
    st.lists(
        st.recursive(
            FRAGMENT | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | st.none(),
            lambda inner: st.lists(inner) | st.dictionaries(st.sampled_from(PIECES[:7]) | FRAGMENT, inner),
            max_leaves=8,
        ),
        min_size=5,
    )
)
def test_json_stays_json_whatever_it_holds(values):
    text = json.dumps(values)
    assert len(json.loads(Redactor().text(text))) == len(values)
    assert len(json.loads(json.loads(Redactor().text(json.dumps(text))))) == len(values)
