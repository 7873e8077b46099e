PYTHON ?= python3
DEV := .venv/bin
DEMO := .venv-demo/bin
ONE_THREAD := OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 MKL_NUM_THREADS=1

.PHONY: demo test test-slow test-long test-versions lint bench docs docs-draft

demo: .venv-demo/installed
	@$(DEMO)/theorykit one-step --student tanh --teacher softplus --psi1 4 --psi2 2 --eta 1 \
		--ridge 1e-4 --noise-std 0.25 --digits 50 --check --format latex

test: .venv/installed
	$(ONE_THREAD) $(DEV)/pytest -n auto -m "not slow"

test-slow: .venv/installed
	$(ONE_THREAD) $(DEV)/pytest -n auto -m slow

test-long: .venv/installed
	HYPOTHESIS_PROFILE=long $(ONE_THREAD) $(DEV)/pytest -n auto -m hypothesis

test-versions:
	$(ONE_THREAD) bash .ci/versions

lint: .venv/installed
	$(DEV)/ruff check .
	$(DEV)/ruff format --check .
	$(DEV)/mypy
	$(DEV)/lint-imports

bench: .venv/installed
	$(ONE_THREAD) $(DEV)/python -m benchmarks

docs: .venv/installed
	$(ONE_THREAD) $(DEV)/python -m docs.site

docs-draft: .venv/installed
	$(DEV)/python -m docs.site --draft

.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(DEV)/python -m pip install --quiet --editable ".[dev]"
	touch $@

.venv-demo/installed: pyproject.toml
	$(PYTHON) -m venv .venv-demo
	$(DEMO)/python -m pip install --quiet --editable .
	touch $@
