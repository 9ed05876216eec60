"""Splits an answer into facts, which must match exactly, and clauses, which only need to be similar."""

import re
from collections import Counter
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import pairwise

from otelreplay.comparison.meaning import lexicon

_COURTESY = re.compile(rf"(?i)\b(?:{lexicon.COURTESY})")
_CONTRACTIONS = [
    (re.compile(pattern, re.IGNORECASE), full)
    for pattern, full in (
        (r"\b(?:can't|cannot)\b", "can not"),
        (r"\bwon't\b", "will not"),
        (r"n't\b", " not"),
        (r"'ll\b|\b(?:going|scheduled|about|intends?|plans?) to\b", " will"),
        (r"\bnoon\b", "12:00"),
        (r"\bhalf an hour\b", "30 minutes"),
        (r"'(?:s|ve|re|d|m)\b", ""),
        (r"\b(?:have|has) to\b", "must"),
        (r"\bno (?:cost|charge)\b", "free"),
        (r"\b(?:every|each) day\b", "daily"),
        (r"\b(?:every|each) (hour|week|month|year)\b", r"\1ly"),
        (r"\b(?:up to|at most)(?= \W?\d| (?:one|two|three|four|five|six|seven|eight|nine|ten)\b)", "maximum"),
        (r"\bat least\b", "minimum"),
        (r"\bonly (?:while|if|when|for|with|on|in)\b|^only\b", "solely"),
        (r"\bover(?= \W?\d)", "above"),
    )
]
_TOKEN = re.compile(
    r"(?P<time>\d{1,2}(?::\d\d)? ?[ap]\.?m\b|\d{1,2}:\d\d(?!:))"
    r"|(?P<number>(?<![\w-])-?\d+(?:,\d{3})*(?:\.\d+)?(?:st|nd|rd|th)?"
    r"(?=(?:[kKmMgGtT][bBg]|ms|km)\b|-[a-z]+\b(?!-)|(?![\w:/-]|\.\d)))"
    r"|(?P<id><\w+>|\w+(?:[.@:/_-]+\w+)+|\w*\d\w*)"
    r"|(?P<word>[^\W\d]+)|(?P<sign>[$%\xa2-\xa5\u20a0-\u20bf\u2600-\u27bf]|(?<= )[<>=!+]=?(?= ))"
    r"|(?P<stop>[.;:!?\n])|(?P<comma>,)"
)
_CONJUNCTIONS = ("and", "but", "though", "although", "because", "so")
_PAST = ("was", "were")
_BETWEEN = ("be", "not", "then", "now", "also", "soon", "shortly", "just", "already", "automatically")
_PERFECT = ("have", "has", "been", *_PAST)
_IRREGULAR = ("sent", "paid", "bought", "found", "kept", "began")
_STATES = ("down", "up", "open", "available", "offline", "online", "active", "valid")


@dataclass
class Statement:
    facts: Counter[str] = field(default_factory=Counter)  # numbers with their units, ids, negations
    qualifiers: set[str] = field(default_factory=set)
    promised: set[str] = field(default_factory=set)  # what will or can be done, or is being done
    done: set[str] = field(default_factory=set)
    names: set[str] = field(default_factory=set)
    stems: set[str] = field(default_factory=set)
    words: list[str] = field(default_factory=list)  # every word, normalised, in order
    # each clause as written, with its content words
    clauses: list[tuple[str, list[str]]] = field(default_factory=list)
    # each normalised content word, and its original spelling
    spelling: dict[str, str] = field(default_factory=dict)


@lru_cache(maxsize=1024)
def read(text: str) -> Statement:
    text = _COURTESY.sub("", text.replace("\u2019", "'"))
    for pattern, full in _CONTRACTIONS:
        text = pattern.sub(full, text)
    tokens = _with_quantities(_tokens(text))
    statement = Statement()
    written: list[str] = []
    content: list[str] = []
    starts_sentence = True
    for kind, token in [*tokens, ("stop", ".")]:
        word = token.casefold()
        if kind in ("stop", "comma") or word in _CONJUNCTIONS:
            if content:
                statement.clauses.append((" ".join(written), content))
            written, content = [], []
            starts_sentence = kind == "stop"
            if token == "?":
                statement.qualifiers.add(token)
            if kind == "word":
                statement.words.append(word)
            continue
        written.append(token)
        statement.stems.add(stem(word))
        statement.words.append(key := _note(statement, kind, token, starts_sentence))
        if key not in lexicon.FILLERS and key not in ("not", "will"):
            content.append(key)
            statement.spelling.setdefault(key, word)
        starts_sentence = False
    _note_tense(statement, [token.casefold() for _, token in tokens])
    return statement


def _note(statement: Statement, kind: str, token: str, starts_sentence: bool) -> str:
    """Records a token as a fact, a name or a qualifier if it is one, and returns its normalised form."""
    word = token.casefold()
    if kind != "word":
        statement.facts[token] = 1
        return token
    if word in lexicon.NEGATIONS:
        statement.facts["not"] += 1
        return "not"
    if (
        token[0].isupper()
        and token != "I"
        and (not starts_sentence or not token[1:].islower())
        and (len(token) > 1 or not starts_sentence)
    ):
        statement.names.add(word)
        return token if word in lexicon.FILLERS else stem(word)  # The "A" in "group A" is not an article.
    if word in lexicon.FILLERS:
        return word
    if group := _QUALIFIERS.get(stem(word)):
        statement.qualifiers.add(group)
    return key_of(word)


def _note_tense(statement: Statement, written: list[str]) -> None:
    """Records tense, because "will refund" differs from "refunded", and "was open" from "is open"."""
    words = [word for word in written if word not in _BETWEEN]
    for before, word in pairwise(["", *words]):
        if before in ("will", "can", "could", "would", "should", "being"):
            statement.promised.add(key_of(word))
        elif before in _PAST and word in _STATES:
            statement.qualifiers.add("was")
        elif before in _PERFECT or (
            before not in ("is", "are") and (word.endswith("ed") or word in _IRREGULAR)
        ):
            statement.done.add(key_of(word))


def key_of(word: str) -> str:
    """Returns the form that a word shares with its synonyms."""
    root = stem(word)
    return _QUALIFIERS.get(root) or _SYNONYMS.get(root, root)


def stem(word: str) -> str:
    for ending, kept in (
        ("ies", "y"),
        ("ied", "y"),
        ("ing", ""),
        ("ed", ""),
        ("ly", ""),
        ("es", ""),
        ("s", ""),
    ):
        if word.endswith(ending) and len(word) - len(ending) >= 3 and not word.endswith("ss"):
            word = word.removesuffix(ending) + kept
            break
    word = word.removesuffix("e") if len(word) > 3 else word
    return word[:-1] if len(word) > 3 and word[-1] == word[-2] else word


_QUALIFIERS = {stem(word): group for word, group in lexicon.QUALIFIERS.items()}
_SYNONYMS = {stem(word): stem(group) for word, group in lexicon.SYNONYMS.items()}


def _tokens(text: str) -> list[tuple[str, str]]:
    tokens = []
    for match in _TOKEN.finditer(text):
        kind, token = match.lastgroup or "", match[0]
        if kind == "id" and re.fullmatch(r"[^\W\d_]+(-[^\W\d_]+)+", token):  # check-in is two words
            tokens += [("word", word) for word in token.split("-")]
        else:
            tokens.append((kind, _clock(token) if kind == "time" else token))
    return tokens


def _clock(text: str) -> str:
    hour, minute = (*map(int, re.findall(r"\d+", text)), 0)[:2]
    if text.endswith("m"):
        hour = hour % 12 + 12 * ("p" in text)
    return f"{hour}:{minute:02}"


def _with_quantities(tokens: list[tuple[str, str]]) -> list[tuple[str, str]]:
    """Makes each quantity one token, so `$1,250.00` equals `1250 dollars`, and `twenty five` `25`."""
    result: list[tuple[str, str]] = []
    at = 0
    while at < len(tokens):
        kind, token = tokens[at]
        words = [text.casefold() for _, text in tokens[at : at + 6]] + [""] * 6
        is_spelled = words[0] in lexicon.NUMBERS and (
            words[0] != "one" or words[1] in lexicon.UNITS | lexicon.SCALES
        )
        if words[0] == "half":
            kind, token = "number", "50 %"
        elif kind == "number" or is_spelled:
            amount, used = _amount(words, is_spelled)
            unit = ""
            if result and result[-1][1].casefold() in ("$", "\u20ac", "\xa3", "usd", "eur", "gbp"):
                unit = lexicon.UNITS[result.pop()[1].casefold()]
            elif found := [
                n
                for n in (used, used + 1)
                if words[n] in lexicon.UNITS
                and (n == used or words[used] in ("business", "working", "vacation", "calendar", "more"))
            ]:
                unit = lexicon.UNITS[words[found[0]]]
                used += found[0] == used
            kind, token, at = "number", f"{amount} {unit}".strip(), at + used - 1
        result.append((kind, token))
        at += 1
    return result


def _amount(words: list[str], is_spelled: bool) -> tuple[str, int]:
    """Returns the number that the words begin with, and how many words it takes up."""
    used = 1
    if is_spelled:
        number = float(lexicon.NUMBERS[words[0]])
        if number >= 20 and lexicon.NUMBERS.get(words[1], 10) < 10:
            number, used = number + lexicon.NUMBERS[words[1]], 2
    else:
        digits = re.sub(r"[a-z,]", "", words[0])
        if words[1] not in lexicon.SCALES:  # Keep it as text, since a float would round a long order number.
            return digits.rstrip("0").rstrip(".") if "." in digits else digits, 1
        number = float(digits)
    if words[used] in lexicon.SCALES:
        number, used = number * lexicon.SCALES[words[used]], used + 1
    return f"{number:.6f}".rstrip("0").rstrip("."), used
