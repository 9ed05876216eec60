"""Level `meaning` on text that its rules cannot read. The sentences were written by a model."""

import pytest

from otelreplay.comparison.meaning.equivalence import facts_in, language_warning, rewordings
from tests.support.traces import case, compared, llm

# Each is negated by the words in braces.
NEGATED = {
    "German": "Der Termin am Montag wurde von der Praxis {nicht }bestätigt und bleibt im Kalender.",
    "French": "Le client a {pas }dit oui pour la table de la place centrale.",
    "Spanish": "El banco {nunca }ha aceptado la transferencia a la cuenta principal.",
    "Italian": "La banca {non }ha accettato il bonifico sul conto principale.",
    "Dutch": "Het pakket is {niet }in de winkel en de klant was op tijd.",
    "Swedish": "Din bokning har {inte }blivit godkänd av hotellet i dag.",
    "Polish": "Twoja rezerwacja {nie }jest potwierdzona przez hotel na jutro.",
    "Indonesian": "Pesanan Anda {tidak }dapat dikirim ke alamat itu hari ini.",
    "Tagalog": "Ang order mo ay {hindi }naipadala sa address mo ngayon.",
    "Hindi in Latin letters": "Aapka order cancel {nahi }hua hai aur refund process hoga.",
    "Ukrainian": "Ваше бронювання {не }було підтверджене готелем сьогодні вранці.",
    "Hindi": "आपका ऑर्डर आज सुबह {नहीं }भेजा गया है और रास्ते में है।",
    "Korean": "고객님의 주문은 오늘 오전에 {안 }발송되었고 곧 도착합니다.",
    "Chinese": "您的订单今天{没有}发货。",
    "capitals": "DER TERMIN AM MONTAG WURDE {NICHT }VERSCHOBEN.",
    "short": "Termin ist {nicht }frei.",
}
ENGLISH = "I have checked the booking for you. {} Please keep the receipt with your other papers."


def both(text):
    return text[: text.index("{")] + text[text.index("}") + 1 :], text.replace("{", "").replace("}", "")


def verdict(old, new):
    return compared(case(llm("q", old)), case(llm("q", new)), level="meaning").verdict


@pytest.mark.parametrize("frame", ["{}", ENGLISH])
@pytest.mark.parametrize("language", NEGATED)
def test_unequal_text_fails_and_equal_text_passes(language, frame):
    old, new = map(frame.format, both(NEGATED[language]))
    assert [verdict(old, new), verdict(new, old), verdict(old, old)] == ["fail", "fail", "pass"]
    assert "knows only English" in language_warning(rewordings(old, new))
    assert facts_in(old)[0] != facts_in(new)[0]


def test_one_foreign_word_among_english_ones_counts():
    old, new = both("The clerk at the front desk told us that the parcel is {nicht }ready for collection.")
    assert verdict(old, new) == "fail"
    assert '"nicht"' in language_warning(rewordings(old, new))


def test_the_english_around_a_foreign_sentence_may_be_reworded():
    said = ENGLISH.format(both(NEGATED["German"])[0])
    assert verdict(said, said.replace("I have", "I've").replace("Please keep", "Keep")) == "pass"


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("Søren Ødegård has booked the café.", "Søren Ødegård booked the café."),
        ("Payment received. Order shipped today.", "Payment received. Your order shipped today."),
        ("The kubelet on db-02 has restarted twice.", "The kubelet on db-02 restarted twice."),
        ("We have shipped the parcel to 北京 today.", "We shipped the parcel to 北京 today."),
        ("Your colour choice is non-refundable.", "Sorry, your colour choice is non-refundable."),
    ],
)
def test_names_headlines_and_terms_of_art_are_still_english(old, new):
    assert (verdict(old, new), language_warning(rewordings(old, new))) == ("pass", None)


def test_an_english_change_has_no_warning():
    assert (
        language_warning([("Your claim was approved by Priya.", "Your claim was denied by Rohan.")]) is None
    )
    assert language_warning(None) is None


def test_over_several_trials_a_negation_is_a_shift_and_the_same_wordings_are_none():
    def run(negation, endings):
        return [case(llm("q", f"Ihr Antrag wurde {negation}von uns genehmigt, {it}.")) for it in endings * 3]

    endings = ["danke sehr", "vielen Dank", "bis bald"]
    assert compared(run("", endings), run("", endings[::-1]), level="meaning").verdict == "pass"
    assert compared(run("", endings), run("nicht ", endings), level="meaning").verdict == "fail"
