"""The English word lists of level `meaning`. A word that is in no list matches only itself."""


def _groups(text: str) -> dict[str, str]:
    """Maps each word to the first word of its line."""
    lines = [line.split() for line in text.strip().splitlines()]
    return {word: words[0] for words in lines for word in words}


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


NEGATIONS = _words("not no never none nothing nobody neither nor without unable impossible avoid")

# Qualifiers must match: a text with a word from one of these lines differs from a text with none.
QUALIFIERS = _groups("""
    must require required mandatory need necessary
    might may maybe perhaps possibly probably likely
    all every each everyone everything always entire
    some sometimes several partly partial partially occasionally
    most mostly mainly largely usually often
    almost nearly
    exactly precisely
    maximum
    minimum
    solely exclusively
    few rarely seldom
    either
    unless except
    deny decline reject refuse forbid ineligible
    fail failure unsuccessful
    pending tentative await
    disable deactivate suspend
    cancel revoke
    false incorrect wrong
""")

# A text with a word from one side differs from a text with a word from the other.
OPPOSITES = [
    (_words(one), _words(other))
    for one, other in (
        ("before prior earlier", "after later"),
        (
            "more higher greater above increase rise rose grow grew raise exceed",
            "less fewer lower below under",
        ),
        ("increase rise rose grow grew raise", "decrease fall fell drop reduce"),
        ("include cover", "exclude"),
        ("approve accept grant allow permit", "block prohibit"),
        ("open unlock enable", "close lock"),
        ("add create", "remove delete"),
        ("start begin", "stop end"),
        ("positive", "negative"),
        ("ascending", "descending"),
        ("first", "last final"),
    )
]

SYNONYMS = _groups("""
    book reserve reservation schedule arrange
    start begin began begun commence
    finish complete end
    send sent forward ship dispatch mail post submit
    arrive arrival deliver delivery come reach
    buy bought purchase
    cost price fee charge bill
    pay paid payment
    help assist support
    fix repair resolve solve
    delete remove erase
    change update modify edit adjust
    find found locate identify spot detect discover
    check verify review inspect examine
    show display list indicate appear
    tell inform notify contact
    call phone ring
    affect impact
    near nearby
    luggage baggage bag
    leave depart departure
    freeze froze frozen
    exclude omit skip
    throw threw thrown
    say said note state mention point report
    cause trigger lead
    expect plan estimate should ought
    recommend suggest advise
    remain left
    repeat recur
    stop halt terminate kill
    postpone delay push
    create add
    choose select pick
    keep kept retain hold store save
    contain include cover
    approve accept grant allow permit authorize
    increase rise rose grow grew raise climb
    decrease fall fell drop reduce
    more higher greater above exceed
    less fewer lower below under
    before prior
    after following
    last final
    current present
    track follow monitor
    problem issue
    result finding outcome
    reply answer respond response
    quick fast prompt
    big large
    small little
    business working
    customer client
    return back
    pickup collection collect
    available free
    enough sufficient
    error bug fault
    extra additional further
    happen occur
    try tried attempt
    link connection association
""")

FILLERS = _words("""
    a an the this that these those there here it its i me my we us our you your yours he she they them
    their his her is are was were be been being am has have had do does did done will would shall can could
    to of in on at for by with from as into onto out up over about around roughly approximately and or but
    so because since due owing which who what when while then than also too just now currently already
    again very really both per total please kindly get got give gave given take took taken make made bring
    receive provide process go goes went gone use within sure certainly course okay ok well successfully
    only though although however any one ones overall basically actually simply anyway fyi great alright
    absolutely yes instead additionally therefore thus still
""")

# These common words occur only in English, unlike "a", "is", "was" and "will".
ONLY_ENGLISH = _words("""
    the this that these those there it its my our you your yours she they them their his were been being
    has have does did would shall could should must with from into about and because which who what when
    while than please not cannot can't don't doesn't didn't isn't aren't wasn't won't
""")

# These short foreign words are in an English dictionary only because of names and borrowed phrases.
FOREIGN = _words("""
    non ne pas ni sans si nu ma mai le la les las los lo de du des di da del en et es un une ya ta te se
    con com para por sur tout dit oui nein oder und ist das den mit ja nee na ka ki ko ga wa hindi bien mal
""")

UNITS = _groups("""
    $ usd dollar dollars
    \u20ac eur euro euros
    \xa3 gbp pound pounds
    % percent
    second seconds sec secs s
    minute minutes min mins
    hour hours hr hrs h
    day days
    week weeks
    month months
    year years
    kg kilogram kilograms
    km kilometre kilometres kilometer kilometers
    mg
    g gram grams
    ms
    kb
    mb
    gb
    tb
    mile miles
    cent cents
""")

_SMALL = """
    zero one two three four five six seven eight nine ten
    eleven twelve thirteen fourteen fifteen sixteen seventeen eighteen nineteen
"""
_TENS = "twenty thirty forty fifty sixty seventy eighty ninety"
NUMBERS = {word: number for number, word in enumerate(_SMALL.split())}
NUMBERS |= {word: 10 * number for number, word in enumerate(_TENS.split(), 2)}
NUMBERS |= {"twice": 2, "double": 2, "dozen": 12}
SCALES = {"hundred": 100, "thousand": 10**3, "million": 10**6, "billion": 10**9}

# Polite phrases are ignored, because a model adds and drops them freely.
COURTESY = "|".join(
    (
        r"(?:please )?(?:let (?:me|us) know|feel free|do not hesitate|is there anything)[^.!?\d]*[.!?]?",
        r"(?:thanks|thank you)(?: (?:so|very) much)?(?: for [a-z ]{1,30})?(?=[.,!]|$)",
        r"(?:sorry|apologi[sz]e|apologies|happy to help)(?: (?:for|about) [a-z ]{1,30})?(?=[.,!]|$)",
        r"hope (?:this|that) helps|have a (?:great|good|nice) day|good luck|(?:good|great) (?:news|question)",
        r"(?:no problem|no worries|all set|all done|hello|hi|hey)(?=[.,!])",
        r"unfortunately|(?:'m|am) afraid|(?:please )?note that|just so you know|heads up|in short",
    )
)
