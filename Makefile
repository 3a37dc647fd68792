# Needs Python 3.11 or later and make. uv is fetched into .tools/ if it is not on the path.
PYTHON ?= python3
UV := $(or $(shell command -v uv),.tools/bin/uv)
RUN := $(UV) run --quiet --frozen --all-extras

# The checks start many Pythons, and each would compile the same source again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test check acceptance

demo: $(UV)
	@$(RUN) python examples/demo.py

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

acceptance: $(UV)
	$(RUN) python ../shared/acceptance/run.py

.tools/bin/uv:
	$(PYTHON) -m venv .tools
	.tools/bin/pip install --quiet uv
