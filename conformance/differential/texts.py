"""Texts as users send them: words, with other scripts, odd spaces and special tokens among them."""

from collections.abc import Sequence

from draw import Draw

CORPUS = [
    "The old mill stood by the river, and the miller didn't mind the rain.",
    "Zoë bought the bakery in São Paulo for 12,500 euros on 3 May 2021!",
    "Who said that it's naïve to ask? She sells sea shells on the shore.",
    "Le garçon préfère un café crème près de l'hôtel où il était né.",
    "Das Haus ist schön, aber die Straße wäre größer als früher.",
    "Старая мельница стояла у реки. Ο παλιός μύλος. 东京的老磨坊 猫 です",
    "def area(r): return 3.14 * r ** 2  # we've tested this, they're sure",
    "This example is about sports, politics or cooking; query and passage follow.",
]
WORDS = " ".join(CORPUS).split()
ODDITIES = [
    *[
        "🦊",
        "👩‍👩‍👧",
        "e\u0301te\u0301",
        "ﬁne",
        "Ｆｕｌｌ",
        "İstanbul",
        "ΟΔΟΣ",
        "STRASSE",
        "한국어",
        "مرحبا",
        "हिन्दी",
        "½",
        "™",
    ],
    *[
        "a\u00a0b",
        "zero\u200bwidth",
        "soft\u00adhyphen",
        "\ufffd",
        "\x07",
        "▁",
        "##ing",
        "Ġ",
        "“quoted”",
        "…",
        "x" * 24,
    ],
    *["I'LL", "do n't", " .", " ,", "1234567", "a_b-c", "https://example.com/a?b=1", "<b>", "{}", "\\n"],
]
GAPS = [" "] * 24 + ["", "  ", "\n", "\n\n", "\t", "\r\n", " \n ", "\u3000"]
MARGINS = [""] * 12 + [" ", " ", "  ", "\n", "\t"]


def text(draw: Draw, tokens: Sequence[str] = (), words: int = 0) -> str:
    """A text of that many words, or a few, of which some may be these tokens."""
    parts = [draw.choice(MARGINS), draw.choice(WORDS)]
    for _ in range((words or draw.randint(1, 8)) - 1):
        source = tokens if tokens and draw.chance(0.08) else ODDITIES if draw.chance(0.15) else WORDS
        parts += [draw.choice(GAPS), draw.choice(source)]
    return "".join([*parts, draw.choice(MARGINS)])


def texts(draw: Draw, tokens: Sequence[str], long: bool = False) -> list[str]:
    """The texts of one request. With long, one has hundreds of tokens."""
    drawn = [text(draw, tokens) for _ in range(draw.choice([1, 1, 2, 3]))]
    if long:
        drawn[draw.randrange(len(drawn))] = text(draw, tokens, draw.randint(50, 90))
    return drawn
