"""Text on which tokenizers tend to differ."""

import random
import sys

AWKWARD = [
    "",
    " ",
    "Hello, world! It's 2024; they'RE sure I'D've won 1234567.89 or -0.5e10.",
    "  two spaces,\ttabs\t\t, CRLF\r\n\r\n \n  and a trailing run   ",
    "def f(x):\n    return {'a': x[0]}  # camelCaseHTTPServer snake_case ../a//b\n\n\n",
    "left\0right \x01\x04\x06\x13\x1b[0m\x1c\x1f\x7f\x85\xa0\xad",
    "a\u180eb \u180e \u2028\u2029\u200b\u3000\ufeff\u202f x\ufffd\uffff\U0010ffff",
    "Größe naïve İstanbul ǅungla ſ it'ſ K Å ﬁ ΟΔΥΣΣΕΥΣ Привет, мир",
    "e\u0301 a\u0323\u0307 a\u0307\u0323 \u0301 \u0344 \u0958 \u1fbe\u0308\u0301 <\u0338",
    "한국어 \u1112\u1161\u11ab \u1100\u1161\u11a7 \uac00\u11a8",
    "今天天气很好，2024年。東京タワーへ行きました！𠮷野家",
    "مَرْحَبًا ١٢٣٤ שָׁלוֹם नमस्ते दुनिया १२३४ สวัสดีครับ ๑๒๓",
    "👩\u200d👩\u200d👧 👍🏽 🇯🇵 1\ufe0f\u20e3 ½²Ⅻ 𝟘𝟙𝟚𝟛",
    # Letters, marks, digits and symbols of Unicode 15, 16 and 17.
    "a\U00031350b \U00011f50\U00011f51x \u1c89\u1c8aa a\u0897b \U0001fae9!",
    "a\U000323b0 .\U00011de0.",
    # Marks and compositions that are newer than Unicode 9.
    "x\u1df6\u0334 a\u1abf\u0301 \U00011935\U00011930",
]

# Whole blocks, so that neighbouring characters interact.
BLOCKS = [
    (0x00, 0xFF),
    (0x300, 0x36F),
    (0x370, 0x6FF),
    (0x900, 0xFFF),
    (0x1100, 0x11FF),
    (0x1AB0, 0x20FF),
    (0x3000, 0x30FF),
    (0x4E00, 0xD7FF),
    (0x10000, 0x11FFF),
    (0x16000, 0x1FBFF),
    (0xE000, sys.maxunicode),
]
FRAGMENTS = [
    " ",
    "  ",
    "\n",
    "\r\n",
    "\t",
    "'s",
    "'LL",
    "the",
    "The",
    "A",
    "e",
    "12",
    "7",
    ".",
    "/",
    "▁",
]


def random_text(dice: random.Random, added_tokens: list[str]) -> str:
    """A short mix of common fragments, whole and cut added tokens, and runs from random blocks."""
    parts = []
    for _ in range(dice.randint(1, 12)):
        kind = dice.random()
        if kind < 0.1 and added_tokens:
            token = dice.choice(added_tokens)
            parts.append(dice.choice([token, token, token[:-1]]))
        elif kind < 0.5:
            parts.append(dice.choice(FRAGMENTS))
        else:
            block = dice.choice(BLOCKS)
            parts += [chr(dice.randint(*block)) for _ in range(dice.randint(1, 4))]
    return "".join(parts)


def sample_texts(added_tokens: list[str], random_count: int, seed: int) -> list[str]:
    """The awkward texts, the first added tokens in several settings, and seeded random texts."""
    dice = random.Random(seed)
    settings = [f"{token}{token}a \u3000{token} \n b{token[:-1]}" for token in added_tokens[:8]]
    return AWKWARD + settings + [random_text(dice, added_tokens) for _ in range(random_count)]
