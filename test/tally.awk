# Reads one test program's TAP, and appends "passed", "failed" or "skipped" and a name to the file
# `results` for each of its tests. A program that breaks off, or fails without naming a test,
# counts as one failure. Takes `name` and the program's exit `status`.

function record(outcome, description)
{
    count[outcome]++
    print outcome, name ": " description >> results
}

# cmocka plans each group by itself.
/^1\.\.[0-9]+/ { planned += substr($1, 4) }

/^(not )?ok( |$)/ {
    ran++
    description = $0
    sub(/^(not )?ok *[0-9]* *(- )?/, "", description)
    if (sub(/# SKIP */, "", description))
        record("skipped", description)
    else
        record($1 == "ok" ? "passed" : "failed", description == "" ? "test " ran : description)
}

!/^(ok( |$)|1\.\.[0-9]|# (not )?ok - |TAP version|$)/ { print }

END {
    if (ran == 0 || ran != planned || (status != 0 && count["failed"] == 0))
        record("failed", "exit status " status " after " (ran + 0) " of " (planned + 0) " tests")
    printf "%-32s %s %5d\n", name, count["failed"] ? "FAILED" : "ok    ", ran
}
