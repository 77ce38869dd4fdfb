# The core and the smarttrace command. Neither needs PostgreSQL.

BUILD ?= ../.build
PREFIX ?= /usr/local
CFLAGS ?= -O2 -g
VERSION := $(shell sed -n "s/^default_version = '\(.*\)'/\1/p" ../smarttrace.control)

WARNINGS = -Wall -Wextra -Wshadow -Wconversion -Wmissing-prototypes -Wvla $(if $(WERROR),-Werror)

# Fused multiply-add would make a score depend on the CPU.
REQUIRED_FLAGS = -std=c11 -D_GNU_SOURCE -DSMT_VERSION='"$(VERSION)"' -I. -ffp-contract=off \
	-fno-math-errno -ftree-vectorize -fPIC -fvisibility=hidden

objects = $(patsubst %.c,$(BUILD)/%.o,$(wildcard $(1)))
CORE = $(call objects,core/*/*.c)
COMMAND = $(call objects,agent/*.c formats/*.c cli/*.c)

.PHONY: all core install uninstall
all: $(BUILD)/smarttrace
core: $(BUILD)/libsmarttrace-core.a

$(BUILD)/libsmarttrace-core.a: $(CORE)
	rm -f $@
	$(AR) rcs $@ $^

$(BUILD)/smarttrace: $(COMMAND) $(BUILD)/libsmarttrace-core.a
	$(CC) $(CFLAGS) $(LDFLAGS) -o $@ $^ -lmosquitto -lsqlite3 -lcsv -lm

$(BUILD)/%.o: %.c Makefile ../smarttrace.control
	@mkdir -p $(@D)
	$(CC) $(REQUIRED_FLAGS) $(WARNINGS) $(CPPFLAGS) $(CFLAGS) -MMD -MP -c -o $@ $<

install: $(BUILD)/smarttrace
	install -d '$(DESTDIR)$(PREFIX)/bin'
	install -m 755 $< '$(DESTDIR)$(PREFIX)/bin/smarttrace'

uninstall:
	rm -f '$(DESTDIR)$(PREFIX)/bin/smarttrace'

-include $(CORE:.o=.d) $(COMMAND:.o=.d)
