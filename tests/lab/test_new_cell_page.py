import json
import re
import shlex
from pathlib import Path

from seqlabel.cli.main import run

PAGE = (Path(__file__).parents[2] / "docs" / "new-cell.md").read_text(encoding="utf-8")
SMALL = "--preset plain --hidden 8 --embedding 8 --epochs 1 --seeds 1 --limit 100 --max-length 16"
# The slower commands, by their first two words. They run on the new cell alone, with these flags added.
QUICK = {
    "compare example:rotten-tomatoes": SMALL,
    "bench --cells": "--lengths 8 --widths 8 --batch-sizes 4 --seconds 0.01",
    "train task:parity": "--epochs 1 --no-report",
}


def test_the_page_leads_from_an_empty_file_to_a_comparison(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    cell, *scripts = re.findall(r"```python\n(.*?)```", PAGE, re.DOTALL)
    Path("my.py").write_text(cell, encoding="utf-8")
    for script in scripts:
        exec(script, {})
    assert Path("gradients.png").read_bytes().startswith(b"\x89PNG")

    for line in "".join(re.findall(r"```sh\n(.*?)```", PAGE, re.DOTALL)).replace("\\\n", "").splitlines():
        _, *arguments = shlex.split(line)
        if added := QUICK.get(" ".join(arguments[:2])):
            arguments = [word for word in arguments if word not in ("lstm", "gru")] + added.split()
        else:
            if arguments[0] == "compare":
                arguments += ["--epochs", "1", "--seeds", "2"]
        assert run(arguments) == 0, line
    cells = json.loads(Path("runs/parity/results.json").read_text())["cells"]
    assert list(cells) == ["lstm", "gru", "my.py:UGRNN"]
    assert [cell["runs"] for cell in cells.values()] == [2, 2, 2]
    assert Path("runs/parity/report.html").read_text().count("<svg") == 6
