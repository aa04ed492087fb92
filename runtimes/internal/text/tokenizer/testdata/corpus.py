"""Awkward strings to compare tokenizers on, and text to train small ones."""

import random

PHRASES = [
    "The old mill stood by the river, and nobody knew who'd built it.",
    "I'm sure they've said it isn't so; WE'LL see, he's 'S 'RE 'ſ do not . ? ! , n't ' ",
    "Naïve café owners in São Paulo pay 1,234,567.89 € for crème brûlée",
    "İstanbul ΟΔΥΣΣΕΥΣ Straße ǅungla ẞ Ａｂｃ ﬁne ﬃ ½ ² ㍿ ™ ℃ Å ﷺ",
    "Съешь ещё этих мягких французских булок",
    "今天的天气很好，我们去公园吧。東京タワー ｶﾞｷﾞ 𠮷野家",
    "안녕하세요 세계 \u1112\u1161\u11ab\u1100\u1173\u11af 하\u11ab",
    "مرحبا بالعالم ١٢٣ שָׁלוֹם नमस्ते क्षत्रिय क़ สวัสดีน้ำ བོད\u0f73",
    "👨‍👩‍👧‍👦 🇯🇵🇫🇷 👍🏽 ❤️ 1️⃣ 🫠 ©️",
    "def f(x):\n\tif x >= 10:\r\n        return {'a': [1, 2.5e-3]}  # ok\n\n",
    "https://example.com/a_b?q=1&r=%20#top user@example.com $HOME C:\\dir",
    "0 12 345 6789 1000000 111111 ....... ------ aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa",
]
SPACES = [" "] * 12 + [""] * 6 + ["  ", "   ", " \n", "\n\n ", "\r\n"]
SPACES += "\t\n\r\v\f\x85\xa0\u1680\u180e\u2003\u200b\u2028\u202f\u3000\ufeff\x00\x1c\x7f\xad\ufffd"
TOKENS = (
    "<s> </s> <unk> <pad> <mask> [CLS] [SEP] [MASK] [UNK] [mask] <|endoftext|> <|im_start|>"
    " <|im_end|> <|eot_id|> <|begin_of_text|> <extra_id_0> <extra_id_3> <0x0A> <|im_ <tool> </tool>"
    " <both> word Word ▁ ▁▁ Ġ ## ##ing"
)
BLOCKS = [(0x20, 0x7F), (0x80, 0x800), (0x800, 0x3400), (0xA000, 0xD800), (0xF900, 0x10000)]
BLOCKS += [(0x10000, 0x12000), (0x16000, 0x20000), (0x20000, 0x34000), (0xE0000, 0x110000)]
MARKS = [*range(0x300, 0x370), *range(0x1AB0, 0x1AEC), *range(0x1DC0, 0x1E00), 0x897, 0x200D]


def fragment(rng: random.Random) -> str:
    kind = rng.random()
    phrase = rng.choice(PHRASES)
    if kind < 0.4:
        return rng.choice(phrase.split(" "))
    if kind < 0.6:
        start = rng.randrange(len(phrase))
        return phrase[start : start + rng.randint(1, 40)]
    if kind < 0.72:
        return rng.choice(TOKENS.split())
    if kind < 0.87:
        block = rng.choice(BLOCKS)
        return "".join(chr(rng.randrange(*block)) for _ in range(rng.randint(1, 4)))
    if kind < 0.97:
        count = rng.choice([1, 1, 1, 2, 2, 3, 5, 35])
        return rng.choice(["", *"aeoAªω"]) + "".join(map(chr, rng.choices(MARKS, k=count)))
    return rng.choice(phrase) * rng.choice([2, 7, 33, 101])


def awkward_strings(count: int, seed: int) -> list[str]:
    rng = random.Random(seed)
    strings = ["", " ", "  ", "\n", "'", "a", *PHRASES]
    while len(strings) < count:
        parts = [rng.choice(SPACES) + fragment(rng) for _ in range(rng.randint(1, 8))]
        strings.append("".join(parts) + rng.choice(["", "", rng.choice(SPACES)]))
    return strings


def sweep_strings() -> list[str]:
    """Put every code point of planes 0 to 2 in several contexts, as reference_test.go does."""
    return [
        "".join(f"a{c}1 {c}\u0323 ª{c}." for c in map(chr, range(start, start + 1024)))
        for start in range(0, 0x30000, 1024)
        if not 0xD800 <= start <= 0xDFFF
    ]


def training_text() -> list[str]:
    return [*PHRASES, " " * 9, "\n\n\n"] * 20 + awkward_strings(150, seed=1)
