# make demo | test | test-hosts | wheel | static | deb | lint | bench. Each installs what it lacks.
PYTHON ?= /usr/bin/python3
VENV := .venv
BIN := $(abspath $(VENV))/bin
PIP := $(BIN)/pip install --quiet --disable-pip-version-check
READY := $(VENV)/ready

BUILD_PACKAGES := build-essential gdb python3-dev python3-venv zstd libelf-dev libdw-dev \
	libdebuginfod-dev libzstd-dev liblz4-dev liblzma-dev libdeflate-dev zlib1g-dev libmd-dev \
	libiberty-dev libxxhash-dev libinih-dev libcapstone-dev libseccomp-dev libbz2-dev \
	libarchive-dev nettle-dev libjsmn-dev libisal-dev
C_FILES = $(shell git ls-files '*.c' '*.h' '*.cc')
# Programs under tests/programs and benchmarks/programs crash on purpose, which is all that the
# analyser would say of them.
TIDY_FILES = $(filter-out tests/programs/% benchmarks/programs/%,$(filter %.c,$(C_FILES)))
# How far the analyser follows each function. Its own default, 225000, takes about 7 times as long.
TIDY_DEPTH ?= 15000
TIDY_FLAGS = -std=gnu11 -D_GNU_SOURCE -Icsrc -Igdbext/include -DGDBEXT_VERSION=__VERSION__ \
	-Xclang -analyzer-config -Xclang max-nodes=$(TIDY_DEPTH) \
	-isystem $(shell $(PYTHON) -c 'import sysconfig; print(sysconfig.get_paths()["include"])')

.PHONY: install generate demo wheel static deb test test-hosts test-tools lint bench fuzz clean

$(READY): pyproject.toml Makefile
	.ci/apt-install $(BUILD_PACKAGES)
	$(PYTHON) -m venv $(VENV)
	$(PIP) --upgrade 'setuptools>=70.1' shtab
	@touch $@

install: $(READY)
	@rm -rf build/lib.*
	$(PIP) --no-build-isolation --no-deps --force-reinstall .

# After a change to csrc/model/fields.def or to a command's options. Tests check that it was run.
generate:
	$(PYTHON) scripts/generate_model.py gdbext
	$(MAKE) install
	$(BIN)/python -B scripts/generate_commands.py docs/commands.md

demo: install
	PATH="$(BIN):$$PATH" docs/demo/run build/demo

# For `make wheel PROCESSORS=x86_64`. ARM32, which is armv7l here, has no wheel.
wheel: PROCESSORS = x86_64 aarch64
static: PROCESSORS = x86_64 aarch64 armv7l
COMPILER_FOR_aarch64 := gcc-aarch64-linux-gnu libc6-dev-arm64-cross
COMPILER_FOR_armv7l := gcc-arm-linux-gnueabihf libc6-dev-armhf-cross
COMPILER_FOR_x86_64 := gcc-x86-64-linux-gnu libc6-dev-amd64-cross
COMPILERS = $(foreach name,$(filter-out $(shell uname -m),$(PROCESSORS)),$(COMPILER_FOR_$(name)))

wheel static: install
	.ci/apt-install m4 nasm $(COMPILERS)
	$(PIP) -r tests/needs/packaging.pip
	$(BIN)/python scripts/package.py $@ dist $(PROCESSORS)

deb: $(READY)
	$(PIP) -r tests/needs/packaging.pip
	$(BIN)/python scripts/make_deb.py dist

test-tools: $(READY)
	.ci/apt-install $$(sed "s/GCC_VERSION/$$(gcc -dumpversion)/" tests/needs/*.apt)
	$(PIP) $(addprefix -r ,$(wildcard tests/needs/*.pip))

# Some tests take gdbs, Pythons and libraries from conda-forge, for which Debian has no client.
test: export TEST_WITHOUT_CONDA ?= $(if $(shell command -v micromamba),,1)
test: install test-tools
	@[ -z "$$TEST_WITHOUT_CONDA" ] || echo "Skipping the tests that need micromamba on PATH."
	$(BIN)/pytest --quiet --numprocesses $$(($$(nproc) + 1)) --dist loadfile --no-loadscope-reorder \
		-m 'not slow' $(TESTS)

# Too slow for each change: the other processors and C libraries, the Debian package, and the tests
# that build the engine once more.
test-hosts: install test-tools
	.ci/apt-install lintian mmdebstrap
	TEST_ALL_HOSTS=1 $(BIN)/pytest --quiet tests/test_hosts.py tests/hosts/check_*.py
	$(BIN)/pytest --quiet -m slow

lint: $(READY)
	.ci/apt-install clang-format clang-tidy
	$(PIP) ruff mypy types-gdb -r tests/needs/collector.pip
	@clang-format --dry-run --Werror $(C_FILES)
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	@echo $(TIDY_FILES) | xargs -n 4 -P $$(nproc) sh -c 'clang-tidy --quiet "$$@" -- $(TIDY_FLAGS)' -

bench: install test-tools
	.ci/apt-install $$(cat benchmarks/needs/*.apt)
	$(PIP) $(addprefix -r ,$(wildcard benchmarks/needs/*.pip))
	PATH="$(BIN):$$PATH" $(BIN)/python benchmarks/run.py $(WORKLOADS)

fuzz: install test-tools
	$(BIN)/python tests/fuzz/run $(TARGETS)

clean:
	rm -rf build dist $(VENV) gdbext.egg-info
