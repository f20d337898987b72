PYTHON ?= python3
BIN := .venv/bin

.PHONY: install demo test

install: .venv/.examples

demo: .venv/.examples
	$(BIN)/seqlabel train example:rotten-tomatoes --out runs/demo --overwrite --epochs 4
	printf '%s\n' "A warm, funny and moving film." "Two hours that I will never get back." \
		"The plot is thin and the jokes fall flat." | $(BIN)/seqlabel predict runs/demo

test: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/pytest -q -n 2 --dist loadfile

$(BIN)/python:
	$(PYTHON) -m venv .venv

# The name after the dot is the extra to install.
.venv/.%: pyproject.toml constraints.txt | $(BIN)/python
	$(BIN)/python -m pip install --quiet --constraint constraints.txt --editable '.[$*]'
	touch $@
