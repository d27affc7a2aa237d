# docs/setup.md describes each target. ARGS goes to `cutecamp lab`, pytest, the book or uv.
BIN := .venv/bin

.PHONY: setup cpp ends lab quick test lint site pictures lock

setup:
	@sh scripts/install.sh

cpp: setup
	$(BIN)/python -m pip install --disable-pip-version-check --no-build-isolation \
		-c requirements.lock -e '.[cpp]'

lab: setup
	$(BIN)/cutecamp lab $(ARGS)

quick: setup
	$(BIN)/python -m pytest -n auto --maxprocesses=4 --dist=worksteal -m "not slow" $(ARGS)

test: setup
	$(BIN)/python -m pytest -n auto --maxprocesses=4 --dist=worksteal $(ARGS)

ends: setup
	sh scripts/ends.sh

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/cutecamp build --check

site: setup
	PYTHONPATH=site $(BIN)/python -m book $(ARGS)

pictures: site
	PYTHONPATH=site $(BIN)/python -m book.pictures

lock:
	$(BIN)/uv pip compile --quiet pyproject.toml --extra dev --universal --python-version 3.11 \
		--no-annotate --custom-compile-command 'make lock' -o requirements.lock $(ARGS)
