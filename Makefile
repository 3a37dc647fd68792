# Needs Python 3.11 or later and make. uv is fetched into .tools/ if it is not on the path.
PYTHON ?= python3
UV := $(or $(shell command -v uv),.tools/bin/uv)
RUN := $(UV) run --quiet --frozen --all-extras

.PHONY: demo test check oldest acceptance

# Without the development tools, and with bytecode for only those modules that are imported.
demo: export PYTHONDONTWRITEBYTECODE =
demo: $(UV)
	@$(UV) run --quiet --frozen --no-dev --no-compile-bytecode python examples/demo.py

# The tests start many Pythons, and without bytecode each would compile the same source again.
test: export PYTHONDONTWRITEBYTECODE =
# A file's tests stay on one worker, which then sets up the file's fixtures once.
test: $(UV)
	$(RUN) pytest --numprocesses auto --maxprocesses 8 --dist loadfile --no-loadscope-reorder

check: $(UV)
	$(UV) lock --check
	$(RUN) ruff check
	$(RUN) ruff format --check
	$(RUN) mypy
	$(RUN) lint-imports
	$(RUN) python openapi/update.py --check

oldest: export PYTHONDONTWRITEBYTECODE =
oldest: $(UV)
	UV=$(UV) .ci/oldest

# Every check of every file, two at a time and each with its own server, after compiling once.
acceptance: export OPENBLAS_NUM_THREADS = 1
acceptance: $(UV)
	$(RUN) python -c 'from wmdp_engine.certify import warm_up; warm_up()'
	checks=$$($(RUN) python .ci/list_checks.py ../shared/acceptance) \
		&& echo "$$checks" | xargs -L 1 -P 2 $(RUN) python

.tools/bin/uv:
	$(PYTHON) -m venv .tools
	.tools/bin/pip install --quiet uv
