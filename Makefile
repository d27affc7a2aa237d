# docs/setup.md describes each target. ARGS goes to `cutecamp lab`, pytest or uv.
BIN := .venv/bin

.PHONY: setup cpp ends lab quick test lint lock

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

lock:
	$(BIN)/uv pip compile --quiet pyproject.toml --extra dev --universal --python-version 3.11 \
		--no-annotate --custom-compile-command 'make lock' -o requirements.lock $(ARGS)
