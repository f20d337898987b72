import pytest

from seqlabel.config.reading import ReadingSettings
from seqlabel.data import sources
from seqlabel.errors import InputError

ROWS = "".join(f" Zimmer {n} war sehr gut ;{n % 2 + 4}\n" for n in range(8))


@pytest.mark.parametrize("settings", [{}, {"header": True}, {"text_column": ("1",), "label_column": ("2",)}])
def test_a_title_above_headings_in_any_language_is_skipped(settings, tmp_path, caplog):
    (tmp_path / "a.csv").write_text(f"Bewertungen 2024;\nStand: Mai;\n;\nKommentar ;Sterne\n{ROWS}")
    corpus = sources.read(tmp_path / "a.csv", ReadingSettings(**settings))
    assert corpus.labels == ["4", "5"] * 4
    assert "skipped 2 row(s) above the header, from 'Bewertungen 2024'" in caplog.text


def test_a_first_text_without_its_label_is_no_title(tmp_path):
    (tmp_path / "a.csv").write_text(f"Das Essen war kalt;\n{ROWS}")
    with pytest.raises(InputError, match="line 1 looks like a title"):
        sources.read(tmp_path / "a.csv")


def test_a_lone_heading_costs_no_row(tmp_path):
    (tmp_path / "a.csv").write_text(f"Kommentar;\n{ROWS}")
    assert len(sources.read(tmp_path / "a.csv", ReadingSettings(header=True))) == 8
