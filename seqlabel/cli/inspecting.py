"""`inspect`: what a source holds, without training on it."""

from typing import Any

import numpy as np

from seqlabel.cli.output import print_json
from seqlabel.config.settings import Settings
from seqlabel.data import sources
from seqlabel.notices import printable
from seqlabel.text.tokenizer import fit_tokenizer

PERCENTILES = (0, 25, 50, 75, 95, 99, 100)
SHOWN_LABELS, SHOWN_TOKENS, SHOWN_CHARACTERS = 30, 40, 200


def inspect(source: str, as_json: bool = False, **flags: Any) -> None:
    settings = Settings.of(flags)
    corpus = sources.read(source, settings.reading)
    tokenizer, encoded, _ = fit_tokenizer(settings.text, corpus.chunks)
    lengths = np.percentile(encoded.full_lengths, PERCENTILES, method="nearest").tolist()
    sample = corpus.take([int(encoded.full_lengths.astype(bool).argmax())]).texts[0]
    facts: dict[str, Any] = {
        "rows": len(corpus),
        "labels": corpus.label_counts(),
        "multi_label": corpus.multi_label,
        "duplicates": len(corpus) - len(np.unique(corpus.text_hashes())),
        "empty": sum(int((chunk.str.strip_chars() == "").sum()) for chunk in corpus.chunks()),
        "length_percentiles": dict(zip(map(str, PERCENTILES), lengths, strict=True)),
        "cut_share": encoded.cut_share,
        "unknown_share": encoded.unknown_share,
        "sample": {"text": sample, "tokens": tokenizer.tokens(sample)},
    }
    if as_json:
        print_json(facts)
    else:
        print(printable(_describe(facts, settings.text.max_length)))


def _describe(facts: dict[str, Any], max_length: int) -> str:
    labels = sorted(facts["labels"].items(), key=lambda pair: -pair[1])
    text, tokens = " ".join(facts["sample"]["text"].split()), facts["sample"]["tokens"]
    several = ", several in a row" if facts["multi_label"] else ""
    more = [f"  and {len(labels) - SHOWN_LABELS:,} more"] if len(labels) > SHOWN_LABELS else []
    lines = [
        f"{facts['rows']:,} rows: {facts['duplicates']:,} repeat a text, {facts['empty']:,} are empty",
        f"{len(labels):,} labels{several}",
        *(f"  {count:>9,} {count / facts['rows']:>6.1%}  {name}" for name, count in labels[:SHOWN_LABELS]),
        *more,
        "Tokens in a text, by percentile: "
        + ", ".join(f"{p}%: {n:,}" for p, n in facts["length_percentiles"].items()),
        f"{facts['cut_share']:.1%} of texts are cut to {max_length:,} tokens; "
        f"{facts['unknown_share']:.1%} of tokens are outside the vocabulary",
        f"Sample: {text[:SHOWN_CHARACTERS]}" + (" ..." if len(text) > SHOWN_CHARACTERS else ""),
        f"Tokens: {' | '.join(tokens[:SHOWN_TOKENS])}" + (" ..." if len(tokens) > SHOWN_TOKENS else ""),
    ]
    return "\n".join(lines)
