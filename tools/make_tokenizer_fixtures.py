"""Trains a small tokenizer with each supported pipeline, and stores the ids that the `tokenizers`
package gives, for tests/model/tokenizer."""

import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from awkward_text import AWKWARD, sample_texts
from tokenizers import AddedToken, Regex, Tokenizer, decoders, models, normalizers, processors
from tokenizers.pre_tokenizers import ByteLevel, Digits, Sequence, Split
from tokenizers.trainers import BpeTrainer

OUTPUT = Path(__file__).parent.parent / "tests/model/tokenizer/fixtures"
VOCABULARY_SIZE = 420
RANDOM_TEXTS = 12
END = "<|end|>"
SPECIAL = ["<|begin|>", END]
RUNS = ["a" * 33, " " * 33, "1" * 33]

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
CHAINED = [
    r"\p{N}{1,3}",
    "[一-龥぀-ゟ゠-ヿ]+",
    r"[!-/:-@\[\\\]^_`{|}~][A-Za-z]+|[^\r\n\p{L}\p{P}\p{S}]?[\p{L}\p{M}]+| ?[\p{P}\p{S}]+[\r\n]*|"
    + SPACES,
]


@dataclass
class Pipeline:
    steps: list[Any]  # before ByteLevel
    byte_level_regex: bool = False
    nfc: bool = False
    ignore_merges: bool = False
    merges_as_strings: bool = False
    missing_bytes: str = ""
    template: str = ""
    added: list[AddedToken] = field(default_factory=list)


def isolate(pattern: str) -> Any:
    return Split(Regex(pattern), "isolated")


PIPELINES = {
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
}


def train(pipeline: Pipeline) -> Any:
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
        special = [(token, tokenizer.token_to_id(token)) for token in SPECIAL]
        template = processors.TemplateProcessing(pipeline.template, special_tokens=special)
        tokenizer.post_processor = processors.Sequence([processors.ByteLevel(), template])
    file = json.loads(tokenizer.to_str())
    if pipeline.merges_as_strings:
        file["model"]["merges"] = [" ".join(pair) for pair in file["model"]["merges"]]
    return file


def write_json(path: Path, value: object) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(value, ensure_ascii=False, separators=(",", ":")) + "\n")


def main() -> None:
    for seed, (name, pipeline) in enumerate(PIPELINES.items()):
        path = OUTPUT / name / "tokenizer.json"
        write_json(path, train(pipeline))
        tokenizer = Tokenizer.from_file(str(path))
        added = SPECIAL + [token.content for token in pipeline.added]
        cases = [
            {"text": text, "ids": tokenizer.encode(text).ids}
            for text in sample_texts(added, RANDOM_TEXTS, seed) + RUNS
        ]
        write_json(OUTPUT / name / "expected.json", {"cases": cases})


if __name__ == "__main__":
    main()
