"""What is done to a whole text before it is split, and to each word afterwards."""

import html
import re
import runpy
import unicodedata
from collections.abc import Callable, Iterable
from importlib import metadata
from pathlib import Path

import polars as pl
import Stemmer

from seqlabel.config.text import TextSettings
from seqlabel.errors import InputError

# As in a browser, an unclosed comment or script runs to the end. That also keeps the search linear.
_MARKUP = re.compile(
    r"<(?:!--.*?(?:-->|\Z)|(script|style)(?:\s[^<>]*)?>.*?(?:</\1\s*>|\Z)|[/!?]?[a-z][\w:-]*(?:[\s/][^<>]*)?>)",
    re.IGNORECASE | re.DOTALL,
)
_ENTITY = re.compile(r"&#?\w{1,32};")


def clean(texts: pl.Series, settings: TextSettings) -> pl.Series:
    """Remove HTML, fix case and Unicode form, then apply the space and delete patterns."""
    strings = texts.to_list()  # Python knows which strings are ASCII, and so beats polars here
    if settings.strip_html:
        strings = [_ENTITY.sub(lambda m: html.unescape(m[0]), _MARKUP.sub(" ", text)) for text in strings]
    texts = pl.Series([normalize(text, settings.lowercase) for text in strings], dtype=pl.String)
    if settings.space_pattern:
        texts = texts.str.replace_all(settings.space_pattern, " ")
    if settings.delete_pattern:
        texts = texts.str.replace_all(settings.delete_pattern, "")
    return texts


def normalize(text: str, lowercase: bool) -> str:
    return unicodedata.normalize("NFC", text.lower() if lowercase else text)


def check_patterns(settings: TextSettings) -> None:
    for name in ("space", "delete", "token"):
        if pattern := getattr(settings, f"{name}_pattern"):
            try:
                pl.Series([""]).str.extract_all(pattern)
            except pl.exceptions.ComputeError as error:
                reason = str(error).split("\n\n")[0]
                raise InputError(f"--{name}-pattern is not a usable regular expression: {reason}") from error


def read_stop_words(source: str | None) -> frozenset[str]:
    """The words of a named list or a file, in lower case."""
    words: Iterable[str]
    if not source:
        words = ()
    elif source == "sklearn":
        from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS as words
    elif source == "nltk":
        # bm25s ships NLTK's list. Importing the package would start JAX, before its devices are chosen.
        module = metadata.distribution("bm25s").locate_file("bm25s/stopwords.py")
        words = runpy.run_path(str(module))["STOPWORDS_EN_PLUS"]
    else:
        try:
            words = Path(source).expanduser().read_text(encoding="utf-8-sig").split()
        except (OSError, UnicodeDecodeError) as error:
            raise InputError(
                f"Can't read the stop words in {source}: {error}. "
                "--stop-words takes sklearn, nltk or a UTF-8 file with one word per line."
            ) from error
    return frozenset(stop_word_form(word) for word in words)


def stop_word_form(word: str) -> str:
    """A stop word is one in any case and with either apostrophe."""
    return normalize(word, lowercase=True).replace("’", "'")


def stemmer(language: str) -> Callable[[list[str]], list[str]]:
    try:
        return Stemmer.Stemmer(language.lower(), 0).stemWords  # no cache: words come once each
    except (KeyError, UnicodeError):
        known = ", ".join(Stemmer.algorithms())
        raise InputError(f"--stem knows no language {language!r}. Choose from: {known}.") from None
