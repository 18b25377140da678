# `make` builds build/lockgate. docs/development.md describes the other targets.
VERSION := 0.1.0

# SANITIZE=address (with UBSan and LeakSanitizer), thread or fuzzer builds in a folder of its own.
SANITIZE ?=
BUILD ?= build$(if $(SANITIZE),/$(SANITIZE))
# Warnings are errors in CI only, so that a newer compiler cannot break a user's build.
WERROR ?=
PREFIX ?= /usr/local

PACKAGES := libuv libpq openssl yaml-0.1 jansson libxxhash libidn libmicrohttpd yajl zlib
WARNINGS := -Wall -Wextra -Wconversion -Wshadow -Wstrict-prototypes -Wformat=2 $(if $(WERROR),-Werror)

ifeq ($(SANITIZE),)
# With a compiler or flags of your own, there is no training run. docs/development.md says what it is for.
IS_TRAINED := $(and $(filter default,$(origin CC)),$(filter undefined,$(origin CFLAGS)))
CFLAGS ?= -O2 -g -flto=auto -fno-plt
VARIANT_FLAGS := -U_FORTIFY_SOURCE -D_FORTIFY_SOURCE=3 -fstack-protector-strong -fstack-clash-protection \
	$(if $(filter x86_64,$(shell uname -m)),-fcf-protection)
else
CC := clang
CFLAGS ?= -O1 -g
SANITIZERS_address := address,undefined
SANITIZERS_thread := thread
SANITIZERS_fuzzer := address,undefined,fuzzer-no-link
VARIANT_FLAGS := -fsanitize=$(SANITIZERS_$(SANITIZE)) -fno-sanitize-recover=all -fno-omit-frame-pointer
endif

SOURCE_FLAGS = -std=gnu11 -D_GNU_SOURCE -DLOCKGATE_VERSION='"$(VERSION)"' -Isrc -I. -pthread \
	$(patsubst -I%,-isystem %,$(shell pkg-config --cflags $(PACKAGES))) $(CPPFLAGS)
COMPILE = $(CC) $(SOURCE_FLAGS) $(WARNINGS) -fPIE $(VARIANT_FLAGS) $(CFLAGS)
LINK = $(CC) -pie -pthread -Wl,-z,relro,-z,now,--as-needed $(VARIANT_FLAGS) $(CFLAGS) $(LDFLAGS)
LIBRARIES = $(shell pkg-config --libs $(PACKAGES)) -lpg_query -lunistring -lm

objects_of = $(patsubst %.c,$(BUILD)/%.o,$(1))
programs_of = $(patsubst %.c,$(BUILD)/%,$(wildcard $(1)))

SOURCES := $(filter-out src/cli/main.c,$(wildcard src/*/*.c proxy/*.c proxy/*/*.c))
# Any file beside the tests that is not itself a test is a helper that all of them may use.
TEST_HELPERS := $(filter-out $(wildcard tests/*/test_*.c),$(wildcard $(addsuffix /*.c,tests/support tests/unit tests/integration)))
UNIT_TESTS := $(call programs_of,tests/unit/test_*.c)
INTEGRATION_TESTS := $(call programs_of,tests/integration/test_*.c)
FUZZERS := $(call programs_of,tests/fuzz/fuzz_*.c)
C_FILES := $(wildcard src/*/*.[ch] proxy/*.[ch] proxy/*/*.[ch] tests/*/*.[ch])

# Building

$(BUILD)/lockgate: $(BUILD)/src/cli/main.o $(BUILD)/liblockgate.a
	@echo "LINK  $@"
	@$(LINK) -o $@ $^ $(LIBRARIES)

$(BUILD)/liblockgate.a: $(call objects_of,$(SOURCES))
$(BUILD)/libsupport.a: $(call objects_of,$(TEST_HELPERS))
$(BUILD)/%.a:
	@rm -f $@
	@$(AR) rcs $@ $^

$(BUILD)/%.o: %.c | $(BUILD)/packages-found
	@mkdir -p $(@D)
	@echo "  CC  $<"
	@$(COMPILE) $(COUNTED_FLAGS) -MMD -MP -c -o $@ $<

ifneq ($(IS_TRAINED),)
CC := gcc
# The repeated string instructions that gcc would use for a small struct take longer to start than memset() to finish.
VARIANT_FLAGS += $(if $(filter x86_64,$(shell uname -m)),-mstringop-strategy=libcall)
# All that the training run does at all is compiled for speed.
VARIANT_FLAGS += --param=hot-bb-count-ws-permille=1000
TRAINED := $(wildcard $(patsubst %,src/%/*.c,base wire sql catalog config audit state turns plan track inject checks \
	engine replay session))
TRAINER := tests/training/train.c tests/unit/mock_server.c tests/unit/session_kit.c
# Both compilations of a file have to agree on where its counts are.
COUNTS = -dumpbase $(BUILD)/counts/$(basename $<)

$(BUILD)/counting/%.o: %.c | $(BUILD)/packages-found
	@mkdir -p $(@D)
	@echo "  CC  $< (to count)"
	@$(COMPILE) -w -g0 -fno-lto -fprofile-generate $(COUNTS) -MMD -MP -c -o $@ $<

$(BUILD)/trained: $(call objects_of,$(addprefix counting/,$(TRAINED)) $(TRAINER))
	@echo "TRAIN"
	@$(LINK) -fprofile-generate -o $(BUILD)/counting/train $^ $(LIBRARIES)
	@rm -rf $(BUILD)/counts && $(BUILD)/counting/train && touch $@

$(call objects_of,$(TRAINED)): $(BUILD)/trained
$(call objects_of,$(TRAINED)): private COUNTED_FLAGS = $(COUNTS) -fprofile-use -fprofile-partial-training \
	-Wno-missing-profile
-include $(patsubst %.c,$(BUILD)/counting/%.d,$(TRAINED))
endif

$(BUILD)/packages-found: scripts/packages.txt
	@CC='$(CC)' CPPFLAGS='$(CPPFLAGS)' scripts/packages check build
	@mkdir -p $(@D) && touch $@

clean:
	rm -rf build

# Installing

SHARE = $(DESTDIR)$(PREFIX)/share

install: $(BUILD)/lockgate
	install -Dm755 $< "$(DESTDIR)$(PREFIX)/bin/lockgate"
	page=$$(packaging/make-man-page $< "$(PREFIX)") && \
		printf '%s\n' "$$page" | install -Dm644 /dev/stdin "$(SHARE)/man/man1/lockgate.1"
	install -Dm644 packaging/completion.bash "$(SHARE)/bash-completion/completions/lockgate"
	install -Dm644 packaging/completion.zsh "$(SHARE)/zsh/site-functions/_lockgate"
	install -Dm644 -t "$(SHARE)/lockgate/rules" rules/*.yaml
	install -Dm644 -t "$(SHARE)/doc/lockgate" LICENSE $(wildcard *.md)
	install -Dm644 -t "$(SHARE)/doc/lockgate/docs" docs/*.*

uninstall:
	rm -f "$(DESTDIR)$(PREFIX)/bin/lockgate" "$(SHARE)/man/man1/lockgate.1" \
		"$(SHARE)/bash-completion/completions/lockgate" "$(SHARE)/zsh/site-functions/_lockgate"
	rm -rf "$(SHARE)/lockgate" "$(SHARE)/doc/lockgate"

run-deb: $(BUILD)/lockgate
	@rm -rf $(BUILD)/deb
	@$(MAKE) -s install PREFIX=/usr DESTDIR=$(BUILD)/deb
	@packaging/make-deb $(BUILD)/deb $(VERSION)

# Targets that install what they need. They then build in a second make, on every core unless -j says otherwise.

export LOCKGATE = $(abspath $(BUILD)/lockgate)
REMAKE_FLAGS = --no-print-directory $(if $(filter -j%,$(MAKEFLAGS)),,-j$(shell nproc))

demo bench deb:
	@scripts/packages install build $@
	@$(MAKE) $(REMAKE_FLAGS) run-$@

test test-unit test-integration histories soak:
	@scripts/packages install build test $(if $(SANITIZE),sanitize)
	@$(MAKE) $(REMAKE_FLAGS) run-$@

fuzz:
	@scripts/packages install build test sanitize
	@$(MAKE) $(REMAKE_FLAGS) SANITIZE=fuzzer run-fuzz

# Testing. ONLY="word ..." keeps the programs whose path holds one of the words.

# cmocka gives every test a `state` that few of them need.
$(BUILD)/tests/%.o: WARNINGS += -Wno-unused-parameter

$(UNIT_TESTS) $(INTEGRATION_TESTS): %: %.o $(BUILD)/libsupport.a $(BUILD)/liblockgate.a
	@$(LINK) -o $@ $^ $(LIBRARIES) -lcmocka

chosen = $(if $(ONLY),$(sort $(foreach word,$(ONLY),$(foreach path,$(1),$(if $(findstring $(word),$(path)),$(path))))),$(1))

run-test: $(call chosen,$(INTEGRATION_TESTS) $(UNIT_TESTS))
run-test-unit: $(call chosen,$(UNIT_TESTS))
run-test-integration: $(call chosen,$(INTEGRATION_TESTS))
run-test run-test-unit run-test-integration: | $(BUILD)/lockgate
	@scripts/run-tests $^

run-histories: $(addprefix $(BUILD)/tests/integration/test_,histories correct_programs correct_scenes) | $(BUILD)/lockgate
	@for program in $^; do HISTORY_SECONDS=$(or $(HISTORY_SECONDS),120) $$program || exit; done

run-soak: $(BUILD)/tests/integration/test_soak | $(BUILD)/lockgate
	@SOAK_SECONDS=$(or $(SOAK_SECONDS),600) $<

$(FUZZERS): %: %.o $(BUILD)/libsupport.a $(BUILD)/liblockgate.a
	@$(LINK) -fsanitize=fuzzer -o $@ $^ $(LIBRARIES) -lcmocka

run-fuzz: $(call chosen,$(FUZZERS))
	@scripts/run-fuzzers $^

run-demo: $(BUILD)/lockgate
	@scripts/demo

run-bench: $(BUILD)/lockgate $(BUILD)/tests/bench/count_handovers.so
	@python3 -B tests/bench $(ONLY) $(addprefix --seconds=,$(BENCH_SECONDS)) $(addprefix --rounds=,$(BENCH_ROUNDS)) \
		$(addprefix --protocol=,$(BENCH_PROTOCOL))

$(BUILD)/%.so: %.c
	@mkdir -p $(@D)
	@$(CC) $(SOURCE_FLAGS) $(WARNINGS) $(CFLAGS) -fPIC -shared -o $@ $<

# Style

format:
	@clang-format -i $(call chosen,$(C_FILES))

lint: $(patsubst %.c,$(BUILD)/%.tidy,$(call chosen,$(filter %.c,$(C_FILES))))
	@clang-format --dry-run --Werror $(call chosen,$(C_FILES))

lint-scripts:
	@shellcheck $$(grep -rlE '^#!.*[ /](ba)?sh$$' .ci scripts packaging docker) packaging/completion.bash
	@mypy --strict --cache-dir $(BUILD)/mypy tests/bench
	@mypy --strict --cache-dir $(BUILD)/mypy scripts/check-layout

# The object stands for the file's headers: it is rebuilt when one of them changes.
$(BUILD)/%.tidy: %.c $(BUILD)/%.o .clang-tidy tests/.clang-tidy
	@echo "TIDY  $<"
	@clang-tidy --quiet $< -- $(SOURCE_FLAGS) -fno-caret-diagnostics
	@touch $@

.PHONY: clean install uninstall demo bench deb test test-unit test-integration fuzz format lint lint-scripts
.PHONY: histories soak run-histories run-soak
.PHONY: run-test run-test-unit run-test-integration run-fuzz run-demo run-bench run-deb
.SECONDARY:
.DELETE_ON_ERROR:
-include $(patsubst %.c,$(BUILD)/%.d,$(filter %.c,$(C_FILES)))
