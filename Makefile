PYTHON ?= python3
DATA ?= .cache/data

.PHONY: demo test lint bench bench-data

demo: .venv-demo/installed
	.venv-demo/bin/reflexio-langgraph demo

test: .venv/installed
	.venv/bin/pytest -n auto $(ARGS)

lint: .venv/installed
	.venv/bin/ruff check .
	.venv/bin/ruff format --check .
	.venv/bin/mypy
	.venv/bin/lint-imports

bench-data: .venv-bench/installed
	.venv-bench/bin/python -m benchmarks.sources $(DATA)

bench: bench-data
	$(if $(MODEL),,$(error Name a model: make bench MODEL=provider:name, or openai:name@URL))
	.venv-bench/bin/python -m benchmarks.learning --data $(DATA) --model '$(MODEL)' $(ARGS)

.venv-bench/installed: pyproject.toml benchmarks/learning/requirements.txt
	$(PYTHON) -m venv .venv-bench
	.venv-bench/bin/pip install --quiet --editable . -r benchmarks/learning/requirements.txt
	touch $@

.venv-demo/installed: pyproject.toml
	$(PYTHON) -m venv .venv-demo
	.venv-demo/bin/pip install --quiet --editable .
	touch $@

.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv
	.venv/bin/pip install --quiet --editable '.[dev]'
	touch $@
