"""Trains a small tokenizer with each supported pipeline, and stores the ids and texts that the
`tokenizers` package gives, for tests/model/tokenizer."""

import json
import random
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from awkward_text import AWKWARD, sample_texts
from tokenizers import AddedToken, Regex, Tokenizer, decoders, models, normalizers, processors
from tokenizers.pre_tokenizers import ByteLevel, Digits, Metaspace, Sequence, Split
from tokenizers.trainers import BpeTrainer

OUTPUT = Path(__file__).parent.parent / "tests/model/tokenizer/fixtures"
VOCABULARY_SIZE = 420
RANDOM_TEXTS = 12
RANDOM_SEQUENCES = 40
CHARACTER_MERGES = 120
ALPHABET_SIZE = 80
MARK = "▁"
UNKNOWN = "<unk>"
END = "<|end|>"
SPECIAL = ["<|begin|>", END]
RUNS = ["a" * 33, " " * 33, "1" * 33]
MARKED = [
    f"{MARK}one{MARK} {END} two{END}three",
    "one two three",
    "\u03a9\u4e00\u4e00\u03a9 \u4e00",
]

CONTRACTION = "(?i:'s|'t|'re|'ve|'m|'ll|'d)"
LEADER = r"[^\r\n\p{L}\p{N}]?"
SPACES = r"\s*[\r\n]+|\s+(?!\S)|\s+"
UPPER = r"[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]"
LOWER = r"[\p{Ll}\p{Lm}\p{Lo}\p{M}]"
LLAMA3 = CONTRACTION + "|" + LEADER + r"\p{L}+|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n]*|" + SPACES
GPT_OSS = (
    f"{LEADER}{UPPER}*{LOWER}+{CONTRACTION}?|{LEADER}{UPPER}+{LOWER}*{CONTRACTION}?|"
    r"\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n/]*|" + SPACES
)
NEMO = GPT_OSS.replace(f"{CONTRACTION}?", "").replace("{1,3}", "")
CHAINED = [
    r"\p{N}{1,3}",
    "[一-龥぀-ゟ゠-ヿ]+",
    r"[!-/:-@\[\\\]^_`{|}~][A-Za-z]+|[^\r\n\p{L}\p{P}\p{S}]?[\p{L}\p{M}]+| ?[\p{P}\p{S}]+[\r\n]*|"
    + SPACES,
]


@dataclass
class Pipeline:
    """The byte-level style."""

    steps: list[Any]  # before ByteLevel
    byte_level_regex: bool = False
    nfc: bool = False
    ignore_merges: bool = False
    merges_as_strings: bool = False
    missing_bytes: str = ""
    template: str = ""
    added: list[AddedToken] = field(default_factory=list)


@dataclass
class CharacterPipeline:
    """The style of files that were converted from SentencePiece."""

    normalizers: list[Any]
    pre_tokenizer: Any
    decoders: list[Any]
    fallback_bytes: range = range(256)
    fuse_unk: bool = True
    unknown: str | None = UNKNOWN
    normalized_special: bool = False
    added: list[AddedToken] = field(default_factory=list)


def isolate(pattern: str) -> Any:
    return Split(Regex(pattern), "isolated")


MARK_SPACES = normalizers.Replace(" ", MARK)
PREPEND = [normalizers.Prepend(MARK), MARK_SPACES]
UNMARK = [decoders.Replace(MARK, " "), decoders.ByteFallback(), decoders.Fuse()]
UNMARK_AND_STRIP = [*UNMARK, decoders.Strip(" ", left=1)]

PIPELINES: dict[str, Pipeline | CharacterPipeline] = {
    "gpt2": Pipeline([], byte_level_regex=True, merges_as_strings=True),
    "smollm2": Pipeline([Digits(True)], byte_level_regex=True, missing_bytes="\x04\x06\x13"),
    "llama3": Pipeline([isolate(LLAMA3)], ignore_merges=True, template="<|begin|> $A"),
    "qwen": Pipeline(
        [isolate(LLAMA3.replace("{1,3}", ""))],
        nfc=True,
        added=[AddedToken("<think>", normalized=False), AddedToken("한국", normalized=True)],
    ),
    "gpt-oss": Pipeline([isolate(GPT_OSS)], ignore_merges=True),
    "chained": Pipeline([isolate(pattern) for pattern in CHAINED], template=f"{END} $A {END}"),
    "unusual": Pipeline(
        [Split(Regex(r"[^,]+"), "removed", invert=True), Digits(False), isolate("e*")],
        added=[
            AddedToken("<left>", lstrip=True, normalized=False),
            AddedToken("<right>", rstrip=True, normalized=False),
            AddedToken("<right><right>a", normalized=False),
            AddedToken("a \u3000<", normalized=True),
            AddedToken("\n ", normalized=False),
        ],
    ),
    "nemo": Pipeline([isolate(NEMO)], ignore_merges=True, template="<|begin|> $A"),
    "llama2": CharacterPipeline(PREPEND, None, UNMARK_AND_STRIP),
    "llama2-normalized": CharacterPipeline(
        PREPEND, None, UNMARK_AND_STRIP, normalized_special=True, added=[AddedToken("o t")]
    ),
    "mistral": CharacterPipeline([], Metaspace(MARK, "first", split=False), UNMARK_AND_STRIP),
    "gemma": CharacterPipeline(
        [MARK_SPACES],
        Split(" ", "merged_with_previous"),
        UNMARK,
        added=[AddedToken(text, normalized=False) for text in ("\n", "\n\n", MARK * 2, "<b>")],
    ),
    "metaspace-always": CharacterPipeline(
        [],
        Metaspace(MARK, "always"),
        [decoders.Metaspace(MARK, "always")],
        fallback_bytes=range(0),
        fuse_unk=False,
    ),
    "metaspace-first": CharacterPipeline(
        [normalizers.NFC(), normalizers.Replace("\u3000", "\n")],
        Metaspace(MARK, "first"),
        [decoders.Metaspace(MARK, "first"), *UNMARK_AND_STRIP[1:]],
        fallback_bytes=range(0xE0),
        added=[AddedToken("e\u0301"), AddedToken("He")],
    ),
    "metaspace-never": CharacterPipeline(
        [],
        Sequence(
            [
                Metaspace("_", "never", split=False),
                Split("_", "merged_with_previous"),
                Split(Regex("[.a]+|t*"), "merged_with_next"),
            ]
        ),
        [decoders.Metaspace("_", "never")],
        fallback_bytes=range(0),
        unknown=None,
    ),
}


def make_template(tokenizer: Tokenizer, template: str) -> Any:
    special = [(token, tokenizer.token_to_id(token)) for token in SPECIAL]
    return processors.TemplateProcessing(template, special_tokens=special)


def train_bytes(pipeline: Pipeline) -> Any:
    """Merges are learnt across word boundaries, so that a wrong boundary changes the ids."""
    unsplit = ByteLevel(add_prefix_space=False, use_regex=False)
    tokenizer = Tokenizer(models.BPE(ignore_merges=pipeline.ignore_merges))
    tokenizer.pre_tokenizer = unsplit
    missing = {unsplit.pre_tokenize_str(byte)[0][0] for byte in pipeline.missing_bytes}
    corpus = ["".join(c for c in text if c not in pipeline.missing_bytes) for text in AWKWARD]
    alphabet = sorted(set(ByteLevel.alphabet()) - missing)
    trainer = BpeTrainer(vocab_size=VOCABULARY_SIZE, initial_alphabet=alphabet, show_progress=False)
    tokenizer.train_from_iterator(corpus + RUNS + corpus[-3:] * 2, trainer)

    file = json.loads(tokenizer.to_str())
    file["model"]["vocab"]["Ġworld"] = len(file["model"]["vocab"])  # which no merge leads to
    tokenizer = Tokenizer.from_str(json.dumps(file))
    last_step = ByteLevel(add_prefix_space=False, use_regex=pipeline.byte_level_regex)
    tokenizer.pre_tokenizer = (
        Sequence([*pipeline.steps, last_step]) if pipeline.steps else last_step
    )
    tokenizer.decoder = decoders.ByteLevel()
    tokenizer.add_special_tokens(SPECIAL)
    tokenizer.add_tokens(pipeline.added)
    if pipeline.nfc:
        tokenizer.normalizer = normalizers.NFC()
    if pipeline.template:
        template = make_template(tokenizer, pipeline.template)
        tokenizer.post_processor = processors.Sequence([processors.ByteLevel(), template])
    file = json.loads(tokenizer.to_str())
    if pipeline.merges_as_strings:
        file["model"]["merges"] = [" ".join(pair) for pair in file["model"]["merges"]]
    return file


def learn_characters(mark: str, fallback_bytes: range) -> Any:
    """A vocabulary of the commonest characters. As in SentencePiece, no token holds a NUL."""
    corpus = [
        text.replace("\0", "").replace(" ", mark) for text in AWKWARD[:5] + RUNS + MARKED[1:2] * 9
    ]
    fixed = [UNKNOWN, *SPECIAL, *(f"<0x{byte:02X}>" for byte in fallback_bytes)]
    size = len(fixed) + ALPHABET_SIZE + CHARACTER_MERGES
    tokenizer = Tokenizer(models.BPE())
    trainer = BpeTrainer(
        vocab_size=size, special_tokens=fixed, initial_alphabet=list("é今👍"), show_progress=False
    )
    tokenizer.train_from_iterator(corpus, trainer)
    return json.loads(tokenizer.to_str())["model"]


def train_characters(pipeline: CharacterPipeline) -> Any:
    is_chain = isinstance(pipeline.pre_tokenizer, Sequence)
    mark = pipeline.pre_tokenizer[0].replacement if is_chain else MARK
    learnt = learn_characters(mark, pipeline.fallback_bytes)
    tokenizer = Tokenizer(
        models.BPE(
            learnt["vocab"],
            [tuple(pair) for pair in learnt["merges"]],
            unk_token=pipeline.unknown,
            fuse_unk=pipeline.fuse_unk,
            byte_fallback=bool(pipeline.fallback_bytes),
        )
    )
    if pipeline.normalizers:
        tokenizer.normalizer = normalizers.Sequence(pipeline.normalizers)
    tokenizer.pre_tokenizer = pipeline.pre_tokenizer
    tokenizer.decoder = decoders.Sequence(pipeline.decoders)
    tokenizer.add_special_tokens(
        [AddedToken(token, normalized=pipeline.normalized_special) for token in SPECIAL]
    )
    tokenizer.add_tokens(pipeline.added)
    tokenizer.post_processor = make_template(tokenizer, "<|begin|> $A")
    return json.loads(tokenizer.to_str())


def random_sequences(tokenizer: Tokenizer, seed: int) -> list[list[int]]:
    """Cuts from the ids of texts, with a random id put in, so that characters are left broken."""
    dice = random.Random(seed)
    sequences = []
    for _ in range(RANDOM_SEQUENCES):
        ids = tokenizer.encode(dice.choice(AWKWARD[2:])).ids
        start = dice.randrange(len(ids))
        cut = ids[start : start + dice.randint(1, 8)]
        cut.insert(dice.randint(0, len(cut)), dice.randrange(tokenizer.get_vocab_size()))
        sequences.append(cut)
    return sequences


def write_json(path: Path, value: object) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(value, ensure_ascii=False, separators=(",", ":")) + "\n")


def main() -> None:
    for seed, (name, pipeline) in enumerate(PIPELINES.items()):
        path = OUTPUT / name / "tokenizer.json"
        if isinstance(pipeline, Pipeline):
            write_json(path, train_bytes(pipeline))
        else:
            write_json(path, train_characters(pipeline))
        tokenizer = Tokenizer.from_file(str(path))
        added = SPECIAL + [token.content for token in pipeline.added]
        texts = sample_texts(added, RANDOM_TEXTS, seed) + RUNS + MARKED
        cases = [{"text": text, "ids": tokenizer.encode(text).ids} for text in texts]
        sequences = random_sequences(tokenizer, seed)
        sequences += [
            tokenizer.encode(text, add_special_tokens=False).ids for text in MARKED + RUNS
        ]
        decodings = [
            {"ids": ids, "text": tokenizer.decode(ids, skip_special_tokens=False)}
            for ids in sequences
        ]
        write_json(OUTPUT / name / "expected.json", {"cases": cases, "decodings": decodings})


if __name__ == "__main__":
    main()
