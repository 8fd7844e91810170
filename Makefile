# make             optimised build/dredge
# make install     into PREFIX, by default /usr/local, under DESTDIR; `make uninstall` undoes it
# make package     a .deb and a tarball in build/
# make wheel       a manylinux wheel in build/, with all its libraries
# make demo        maintain a messy lake that real DuckLake wrote
# make test        every unit and end-to-end test, under the sanitizers, on a sample of its cases
# make test-all    the same with every catalog and case
# make unit        only the unit tests; `make unit-base` runs only tests/unit/test_base.c
# make e2e         only the end-to-end tests; PYTEST_ARGS='-k dry_run' narrows them
# make test-threads the commands that work in parallel, under the thread sanitizer
# make test-install install from a clone, the .deb, the tarball and by pip, and use each
# make test-posix  processes, copies and `serve` on the POSIX side of src/os
# make macos       compile and link for macOS on arm64, as a check
# make faults      fail, lose or die at every catalog and store call; `make test` takes a sample
# make spark       the Spark job on a local cluster, with one executor killed
# make fuzz        each fuzzer for FUZZ_SECONDS
# make sanitized   build/sanitized/dredge, with ASan and UBSan
# make lint        layers, format and static checks; `make format` mends the format
# make bench       compare with DuckLake's own calls; BENCH_ARGS='--pairs 1 stream' narrows it
# make bench-scale long histories, many tables and frequent runs
# make bench-flush the flush of many tables and of many partitions
# make bench-cluster  a sort across files, against that of DuckDB
# make bench-age ageing out half of 5,000 files
# make bench-publish a refresh of a share against its rebuild
# make bench-erase erasing one id from 1,000 files
# make bench-rollback a rollback from the backups
# make bench-revert reverting updates in 10,000,000 rows
# make bench-backup backups against `cp -r`, and their memory
# make bench-copy  copies of a lake, likewise
# make bench-workers rates of plan, work and commit
# make bench-jobs  what the runner adds, and the orders pipeline; BENCH_ARGS='pipeline --profile large'
#
# Each target first installs what it lacks. WERROR=1 makes warnings errors, as on CI.
# POSIX=1 builds with the POSIX side of src/os on Linux too.
# DUCKDB_DIR=folder names another libduckdb 1.5, and DUCKDB2_DIR=folder another 2.0.

JOBS ?= $(shell getconf _NPROCESSORS_ONLN)
WERROR ?= $(if $(CI),1,0)
POSIX ?= 0
PREFIX ?= /usr/local
# Not every shell expands the ~ in PREFIX=~/.local.
INSTALL_PREFIX = $(patsubst ~/%,$(HOME)/%,$(PREFIX))
VENV := .deps/venv/bin
C_FILES ?= $(sort $(shell find src tests packaging -name '*.[ch]'))

export DREDGE_POSIX := $(POSIX)
export DUCKDB_DIR DUCKDB2_DIR
export CCACHE_BASEDIR := $(CURDIR)
export CCACHE_NOHASHDIR := 1
export UBSAN_OPTIONS ?= print_stacktrace=1
WITH_SUPPORT := PYTHONPATH=tests/support DREDGE='$(CURDIR)/build/dredge'

# $(call configure,folder,sanitize,more flags) and $(call compile,folder,target)
configure = cmake -S . -B $1 --log-level=WARNING \
	$$(test ! -f $1/CMakeCache.txt && command -v ninja >/dev/null && echo -GNinja) \
	-DDREDGE_POSIX=$(POSIX) $3 -DDREDGE_SANITIZE=$2 -DDREDGE_WERROR=$(WERROR) -DDUCKDB_DIR='$(abspath $(DUCKDB_DIR))' \
	-DDUCKDB2_DIR='$(abspath $(DUCKDB2_DIR))' >/dev/null
compile = cmake --build $1 --parallel $(JOBS) --target $2

.PHONY: all sanitized test test-all unit e2e faults spark fuzz lint format demo bench bench-scale bench-backup \
	bench-flush bench-cluster bench-age bench-erase bench-rollback bench-jobs bench-workers \
	bench-revert bench-publish clean
.PHONY: bench-copy installable install uninstall package wheel test-install test-threads
.PHONY: test-posix macos
.NOTPARALLEL:

all: setup-build
	@$(call configure,build,OFF)
	@$(call compile,build,dredge)

installable: all
	@$(call compile,build,installable)

install: installable
	@umask 022 && DESTDIR='$(DESTDIR)' cmake --install build --prefix '$(INSTALL_PREFIX)' --strip >/dev/null
	@echo 'Installed $(DESTDIR)$(INSTALL_PREFIX)/bin/dredge'

uninstall:
	cd '$(DESTDIR)$(INSTALL_PREFIX)/' && rm -rf bin/dredge lib/dredge share/dredge share/doc/dredge \
		share/man/man1/dredge.1 share/bash-completion/completions/dredge \
		share/zsh/site-functions/_dredge share/fish/vendor_completions.d/dredge.fish

package: setup-package installable
	@scripts/package.sh build

wheel: setup-wheel
	@$(call configure,build/manylinux,OFF,-DCMAKE_TOOLCHAIN_FILE=packaging/wheel/manylinux.cmake)
	@$(call compile,build/manylinux,installable)
	@python3 packaging/wheel/backend.py build/manylinux build

sanitized: setup-build
	@$(call configure,build/sanitized,ON)
	@$(call compile,build/sanitized,dredge dredge-faulty)

test: SAMPLE := --sample
test test-all: unit e2e

unit: setup-test
	@$(call configure,build/sanitized,ON)
	@$(call compile,build/sanitized,unit_tests)
	cd build/sanitized && ctest --parallel $(JOBS) --output-on-failure --no-tests=error --timeout 600

unit-%: setup-test
	@$(call configure,build/sanitized,ON)
	@$(call compile,build/sanitized,test_$*)
	cd build/sanitized && ./test_$*

e2e: setup-test sanitized
	DREDGE='$(CURDIR)/build/sanitized/dredge' $(VENV)/python -m pytest -n $(JOBS) $(SAMPLE) $(PYTEST_ARGS)

test-threads: setup-test
	@$(call configure,build/threads,OFF,-DDREDGE_SANITIZE_THREADS=ON)
	@$(call compile,build/threads,dredge)
	DREDGE='$(CURDIR)/build/threads/dredge' $(VENV)/python -m pytest tests/threads $(PYTEST_ARGS)

test-install: setup-test
	$(VENV)/python -m pytest tests/install $(SAMPLE) $(PYTEST_ARGS)

test-posix: setup-test all
	@$(call compile,build,dredge-posix)
	DREDGE_POSIX=1 DREDGE='$(CURDIR)/build/dredge-posix' $(VENV)/python -m pytest \
		$(or $(PYTEST_ARGS),-m system)

macos: setup-macos
	@JOBS=$(JOBS) scripts/macos.sh build/macos

faults: setup-test all
	@$(call compile,build,dredge-faulty)
	ALL_FAULTS=1 DREDGE='$(CURDIR)/build/dredge' $(VENV)/python -m pytest -n $(JOBS) \
		tests/e2e/test_*faults.py \
		$(patsubst %,tests/e2e/test_%.py,writers workers backup restore rollback rewind failsafe) $(PYTEST_ARGS)

spark: setup-spark all
	DREDGE='$(CURDIR)/build/dredge' $(VENV)/python -m pytest tests/spark $(PYTEST_ARGS)

fuzz: setup-fuzz all
	scripts/fuzz.sh $(or $(FUZZ_SECONDS),5)

lint: setup-lint
	@$(call configure,build/sanitized,ON)
	$(VENV)/python scripts/layers.py
	@clang-format --dry-run --Werror $(C_FILES)
	$(VENV)/ruff check
	$(VENV)/ruff format --check
	$(VENV)/python -m mypy
	@echo clang-tidy
	@echo $(filter %.c,$(C_FILES)) | xargs -r -n 1 -P $(JOBS) clang-tidy --quiet -p build/sanitized \
		--extra-arg=-fno-caret-diagnostics

format: setup-lint
	@clang-format -i $(C_FILES)
	$(VENV)/ruff check --select I --fix
	$(VENV)/ruff format

demo: setup-demo all
	@$(WITH_SUPPORT) $(VENV)/python -u scripts/demo.py build/demo

bench: setup-bench all
	$(WITH_SUPPORT) $(VENV)/python bench/speed.py $(BENCH_ARGS)

bench-scale: setup-bench all
	$(WITH_SUPPORT) $(VENV)/python bench/scale.py $(BENCH_ARGS)

bench-age: setup-bench all
	$(WITH_SUPPORT) $(VENV)/python bench/age.py $(BENCH_ARGS)

bench-flush: setup-bench all
	$(WITH_SUPPORT) $(VENV)/python bench/flush.py $(BENCH_ARGS)

bench-cluster: setup-bench all
	$(WITH_SUPPORT) $(VENV)/python bench/cluster.py $(BENCH_ARGS)

bench-publish: setup-bench all
	$(WITH_SUPPORT) $(VENV)/python bench/publish.py

bench-erase: setup-bench all
	$(WITH_SUPPORT) $(VENV)/python bench/erase.py

bench-rollback: setup-bench all
	$(WITH_SUPPORT) $(VENV)/python bench/rollback.py

bench-copy: setup-bench all
	$(WITH_SUPPORT) $(VENV)/python bench/copying.py $(BENCH_ARGS)

bench-revert: setup-bench all
	$(WITH_SUPPORT) $(VENV)/python bench/revert.py

bench-backup: setup-bench all
	$(WITH_SUPPORT) $(VENV)/python bench/backup.py $(BENCH_ARGS)

bench-workers: setup-bench all
	$(WITH_SUPPORT) $(VENV)/python bench/workers.py

bench-jobs: setup-bench all
	$(WITH_SUPPORT) $(VENV)/python bench/jobs.py $(BENCH_ARGS)

clean:
	rm -rf build

setup-%:
	@scripts/setup.sh $*
