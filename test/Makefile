# The unit tests: each unit/test_*.c is one cmocka program. test/run builds and runs them.

include ../src/flags.mk

# cmocka hands every test a state, and SIMDe passes vectors that the target may not have.
WARNINGS += -Wno-unused-parameter -Wno-psabi
REQUIRED_FLAGS += -Iunit

PROGRAMS = $(patsubst %.c,$(BUILD)/%,$(wildcard unit/test_*.c))
SUPPORT = $(patsubst %.c,$(BUILD)/%.o,$(wildcard unit/support/*.c))

.PHONY: all archives
all: $(PROGRAMS)

$(PROGRAMS): %: %.o $(SUPPORT) $(ARCHIVES)
	$(CC) $(CFLAGS) $(LDFLAGS) -o $@ $^ -lcmocka $(LIBRARIES)

$(BUILD)/unit/%.o: unit/%.c $(FLAG_FILES)
	@mkdir -p $(@D)
	$(COMPILE)

$(ARCHIVES): archives ;
archives:
	@$(MAKE) --no-print-directory -C ../src archives

-include $(PROGRAMS:=.d) $(SUPPORT:.o=.d)
