BUILD ?= build
VERSION := 0.1.0

PACKAGES := libuv libpq openssl yaml-0.1 jansson libxxhash
CFLAGS ?= -O2 -g
WARNINGS := -Wall -Wextra -Wconversion -Wshadow -Wstrict-prototypes -Wformat=2 -Werror
HARDENING := -D_FORTIFY_SOURCE=2 -fstack-protector-strong -fstack-clash-protection -fPIE
COMPILE_FLAGS = -std=gnu11 -D_GNU_SOURCE -DLOCKGATE_VERSION='"$(VERSION)"' -Isrc -I. -pthread \
	$(shell pkg-config --cflags $(PACKAGES)) $(WARNINGS) $(HARDENING) $(CPPFLAGS) $(CFLAGS)
LINK_FLAGS = -pie -pthread -Wl,-z,relro,-z,now $(CFLAGS) $(LDFLAGS)
LIBRARIES = $(shell pkg-config --libs $(PACKAGES)) -lpg_query -lhttp_parser -lm

SOURCES := $(filter-out src/cli/main.c,$(wildcard src/*/*.c proxy/*.c))
OBJECTS := $(SOURCES:%.c=$(BUILD)/%.o)

$(BUILD)/lockgate: $(BUILD)/src/cli/main.o $(BUILD)/liblockgate.a
	$(CC) $(LINK_FLAGS) -o $@ $^ $(LIBRARIES)

$(BUILD)/liblockgate.a: $(OBJECTS)
	@rm -f $@
	$(AR) rcs $@ $^

$(BUILD)/%.o: %.c
	@mkdir -p $(@D)
	$(CC) $(COMPILE_FLAGS) -MMD -MP -c -o $@ $<

$(BUILD)/tests/unit/%: $(BUILD)/tests/unit/%.o $(BUILD)/liblockgate.a
	$(CC) $(LINK_FLAGS) -o $@ $^ $(LIBRARIES) -lcmocka

clean:
	rm -rf $(BUILD)

.PHONY: clean
.SECONDARY:
-include $(wildcard $(BUILD)/*/*.d $(BUILD)/*/*/*.d)
