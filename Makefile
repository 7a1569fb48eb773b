# make demo | test | lint | bench. Each installs what it lacks; none changes a system setting.
PYTHON ?= /usr/bin/python3
VENV := .venv
BIN := $(abspath $(VENV))/bin
PIP := $(BIN)/pip install --quiet --disable-pip-version-check

BUILD_PACKAGES := build-essential gdb python3-dev python3-venv zstd libelf-dev libdw-dev \
	libdebuginfod-dev libzstd-dev liblz4-dev liblzma-dev libdeflate-dev zlib1g-dev libmd-dev \
	libiberty-dev
C_FILES = $(shell git ls-files '*.c' '*.h' '*.cc')
# Programs under tests/programs and benchmarks/programs crash on purpose, which is all that the
# analyser would say of them.
TIDY_FILES = $(filter-out tests/programs/% benchmarks/programs/%,$(filter %.c,$(C_FILES)))
TIDY_FLAGS = -std=gnu11 -D_GNU_SOURCE -Icsrc -Igdbext/include \
	-isystem $(shell $(PYTHON) -c 'import sysconfig; print(sysconfig.get_paths()["include"])')

.PHONY: install demo test test-tools lint bench clean

$(VENV):
	.ci/apt-install $(BUILD_PACKAGES)
	$(PYTHON) -m venv $@
	$(PIP) --upgrade 'setuptools>=70.1'

install: | $(VENV)
	@rm -rf build/lib.*
	$(PIP) --no-build-isolation --no-deps --force-reinstall .

demo: install
	PATH="$(BIN):$$PATH" docs/demo/run build/demo

test-tools: | $(VENV)
	.ci/apt-install $$(cat tests/needs/*.apt)
	$(PIP) $(addprefix -r ,$(wildcard tests/needs/*.pip))

test: install test-tools
	$(BIN)/pytest --quiet --numprocesses auto --dist loadfile $(TESTS)

lint: | $(VENV)
	.ci/apt-install clang-format clang-tidy
	$(PIP) ruff mypy types-gdb -r tests/needs/collector.pip
	clang-format --dry-run --Werror $(C_FILES)
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	echo $(TIDY_FILES) | xargs -n 4 -P $$(nproc) sh -c 'clang-tidy --quiet "$$@" -- $(TIDY_FLAGS)' -

bench: install test-tools
	.ci/apt-install $$(cat benchmarks/needs/*.apt)
	$(PIP) $(addprefix -r ,$(wildcard benchmarks/needs/*.pip))
	PATH="$(BIN):$$PATH" $(BIN)/python benchmarks/run.py $(WORKLOADS)

clean:
	rm -rf build $(VENV) gdbext.egg-info
