EXTENSION = smarttrace
EXTVERSION := $(shell sed -n "s/^default_version = '\(.*\)'/\1/p" smarttrace.control)
PG_CONFIG ?= pg_config
PREFIX ?= /usr/local
DATA_FOLDER := $(or $(DATA),../shared/data)

CORE = .build/libsmarttrace-core.a
MODULE_big = smarttrace
OBJS = $(patsubst %.c,%.o,$(wildcard src/pg/*.c src/pg/*/*.c))
SHLIB_LINK = $(CORE) -lmosquitto -lcares -lm
PG_CPPFLAGS = -Isrc
PG_CFLAGS = -MMD -MP -MF $(@:%.o=.build/%.d)
DATA_built = sql/smarttrace--$(EXTVERSION).sql
REGRESS = $(filter-out smarttrace--%,$(basename $(notdir $(sort $(wildcard sql/*.sql)))))
REGRESS_OPTS = --outputdir=.build/regress --load-extension=postgis --load-extension=smarttrace
EXTRA_CLEAN = .build

# DATA names the folder of real data here, and must not reach PGXS, which would install it.
override DATA =

# The work is done in the core, so the JIT would find nothing to inline.
override with_llvm = no

# demo, test and command must work where PostgreSQL is not installed yet.
PGXS := $(wildcard $(shell $(PG_CONFIG) --pgxs 2>/dev/null))
ifneq ($(PGXS),)
include $(PGXS)
override CFLAGS += -Wextra -Wno-unused-parameter -Wno-declaration-after-statement \
	$(if $(WERROR),-Werror)
all: command
install: install-command
uninstall: uninstall-command
$(shlib): $(CORE)
$(OBJS): | .build/src/pg/crowd
-include $(OBJS:%.o=.build/%.d)
else
all install installcheck:
	@echo "PostgreSQL's build files were not found through '$(PG_CONFIG)'." >&2
	@echo "Run 'make packages', set PG_CONFIG, or run 'make command' for the agent alone." >&2
	@exit 1
clean:
	rm -rf .build
endif

.build/src/pg/crowd:
	mkdir -p $@

$(DATA_built): $(sort $(wildcard sql/parts/*.sql))
	cat $^ > $@

$(CORE): FORCE
	@$(MAKE) --no-print-directory -C src core

command: $(CORE)
	@$(MAKE) --no-print-directory -C src

install-command: command
install-command uninstall-command:
	@$(MAKE) --no-print-directory -C src $(@:-command=) PREFIX='$(PREFIX)'

.PHONY: FORCE command install-command uninstall-command
