# make demo | test | wheel | lint | bench. Each installs what it lacks.
PYTHON ?= /usr/bin/python3
VENV := .venv
BIN := $(abspath $(VENV))/bin
PIP := $(BIN)/pip install --quiet --disable-pip-version-check
READY := $(VENV)/ready

BUILD_PACKAGES := build-essential gdb python3-dev python3-venv zstd libelf-dev libdw-dev \
	libdebuginfod-dev libzstd-dev liblz4-dev liblzma-dev libdeflate-dev zlib1g-dev libmd-dev \
	libiberty-dev libxxhash-dev libinih-dev libcapstone-dev libseccomp-dev libbz2-dev \
	libarchive-dev nettle-dev libjsmn-dev
C_FILES = $(shell git ls-files '*.c' '*.h' '*.cc')
# Programs under tests/programs and benchmarks/programs crash on purpose, which is all that the
# analyser would say of them.
TIDY_FILES = $(filter-out tests/programs/% benchmarks/programs/%,$(filter %.c,$(C_FILES)))
TIDY_FLAGS = -std=gnu11 -D_GNU_SOURCE -Icsrc -Igdbext/include -DGDBEXT_VERSION=__VERSION__ \
	-isystem $(shell $(PYTHON) -c 'import sysconfig; print(sysconfig.get_paths()["include"])')

.PHONY: install demo wheel test test-tools lint bench fuzz clean

$(READY): pyproject.toml Makefile
	.ci/apt-install $(BUILD_PACKAGES)
	$(PYTHON) -m venv $(VENV)
	$(PIP) --upgrade 'setuptools>=70.1' shtab
	@touch $@

install: $(READY)
	@$(PYTHON) scripts/generate_model.py gdbext
	@rm -rf build/lib.*
	$(PIP) --no-build-isolation --no-deps --force-reinstall .

demo: install
	PATH="$(BIN):$$PATH" docs/demo/run build/demo

# The wheel is built from the sdist, so nothing left over in this folder can get into it.
wheel: $(READY)
	$(PIP) -r tests/needs/packaging.pip
	rm -rf build/packages dist
	GDBEXT_LINK_STATICALLY=1 $(BIN)/python -m build --quiet --no-isolation --outdir build/packages
	PATH="$(BIN):$$PATH" python scripts/bundle_wheel.py build/packages/*.whl dist
	cp build/packages/*.tar.gz dist
	@ls dist/*

test-tools: $(READY)
	.ci/apt-install $$(sed "s/GCC_VERSION/$$(gcc -dumpversion)/" tests/needs/*.apt)
	$(PIP) $(addprefix -r ,$(wildcard tests/needs/*.pip))

# Some tests take gdbs, Pythons and libraries from conda-forge, for which Debian has no client.
test: export TEST_WITHOUT_CONDA ?= $(if $(shell command -v micromamba),,1)
test: install test-tools
	@[ -z "$$TEST_WITHOUT_CONDA" ] || echo "Skipping the tests that need micromamba on PATH."
	$(BIN)/pytest --quiet --numprocesses auto --dist loadfile $(TESTS)

lint: $(READY)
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

fuzz: install test-tools
	$(BIN)/python tests/fuzz/run $(TARGETS)

clean:
	rm -rf build dist $(VENV) gdbext.egg-info
