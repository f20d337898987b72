"""The names that people give their columns, and how a name is matched."""

import re
import unicodedata
from collections.abc import Iterable

from seqlabel.config.reading import ReadingSettings

TEXT_NAMES = {
    *("text", "texts", "review", "reviews", "sentence", "comment", "comments", "content", "message", "body"),
    *("tweet", "document", "utterance", "phrase", "sms", "reviewtext", "reviewbody", "commenttext"),
    *("tweettext", "fulltext"),
}
LABEL_NAMES = {
    *("label", "labels", "class", "classes", "category", "categories", "sentiment", "target", "intent"),
    *("topic", "tag", "tags", "polarity", "emotion", "rating", "score", "stars", "starrating", "y"),
}
TOTALS = {"total", "totals", "grandtotal", "sum"}  # head a sheet's last row


def key(name: str) -> str:
    """A name without its case, spaces, hyphens and underscores."""
    return re.sub(r"[\s_\-\ufeff]", "", unicodedata.normalize("NFKC", name).casefold())


def expected_names(settings: ReadingSettings) -> set[str]:
    """The keys that mark a row as a header."""
    given: Iterable[str] = (*settings.text_column, *settings.label_column, *settings.id_column)
    return TEXT_NAMES | LABEL_NAMES | {key(name) for name in given if not name.isdecimal()}
