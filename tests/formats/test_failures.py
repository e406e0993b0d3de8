"""Each tool's way of naming a place, and the causes that a fix's message names."""

import pytest

from worker.formats import failures
from worker.formats.messages.causes import causes

# The nearest place of the project's own in each.
FAILURES = {
    "sanitizer": (
        "#0 0x4a in operator new(unsigned long) /llvm/compiler-rt/lib/asan/asan_new.cc:9:3\n"
        "#1 0x4b in ns::Pool<int>::Take(int) const ../../net/pool.cc:41:7\n"
        "#2 0x4c in main ../../app/main.cc:5:1",
        ("../../net/pool.cc", 41, "Take"),
    ),
    "gdb": (
        "#0  take (pool=0x0) at net/pool.c:41\n#1  0x0000555 in main () at main.c:5",
        ("net/pool.c", 41, "take"),
    ),
    "Chromium on Windows": (
        "\tnet::Pool::Take [0x00007FF6A1+90] (C:\\b\\src\\net\\pool.cc:41)\r\n"
        "\tmain [0x00007FF6B2+12] (C:\\b\\src\\app\\main.cc:5)\r\n",
        ("/b/src/net/pool.cc", 41, "Take"),
    ),
    "Go": (
        "goroutine 1 [running]:\npanic({0x1, 0x2})\n\t/usr/local/go/src/runtime/panic.go:7 +0x1\n"
        "example.org/net.(*Pool).Take(0xc0)\n\t/w/net/pool.go:41 +0x1d\n"
        "main.main()\n\t/w/main.go:5 +0x2",
        ("/w/net/pool.go", 41, "Take"),
    ),
    "Python": (
        'Traceback (most recent call last):\n  File "main.py", line 5, in <module>\n    run()\n'
        '  File "/w/net/pool.py", line 41, in take\n    load()\n'
        '  File "/usr/lib/python3.11/json/decoder.py", line 9, in decode\nValueError: no',
        ("/w/net/pool.py", 41, "take"),
    ),
    "Java": (
        "java.lang.Error\n\tat java.base/java.util.Objects.requireNonNull(Objects.java:9)\n"
        "\tat org.example.net.Pool.take(Pool.java:41)\n\tat org.example.Main.main(Main.java:5)",
        ("org/example/net/Pool.java", 41, "take"),
    ),
    "Clang in colour, with times": (
        "2026-01-02T03:04:05.6Z In file included from ../../app/main.cc:5:\n"
        "2026-01-02T03:04:05.6Z \x1b[1m../../net/pool.h:41:3: \x1b[0;1;31merror: \x1b[0mno",
        ("../../net/pool.h", 41, None),
    ),
    "MSVC": ("24>..\\net\\POOL.CPP(41,7): error C2065: 'x'", ("../net/POOL.CPP", 41, None)),
    "a list": ("\n  net/pool.rules\n", ("net/pool.rules", None, None)),
    "one long line": ("word " * 900 + "net/pool.cc:41: Failure", ("net/pool.cc", 41, None)),
}


@pytest.mark.parametrize(("text", "place"), FAILURES.values(), ids=FAILURES)
def test_the_nearest_place_weighs_most(text, place):
    first = failures.failure(text).places[0]
    assert (first.path, first.line, first.function) == place


def test_a_linkers_error_gives_its_symbol_and_its_object_file():
    found = failures.failure("ld.lld: error: undefined symbol: net::TakeSocket()\n>>> obj/pool.o")
    assert "TakeSocket" in found.symbols
    assert [(place.path, place.is_object) for place in found.places] == [("obj/pool", True)]


def test_what_may_hold_a_password_is_dropped_before_it_is_queued():
    pasted = (
        "GET https://me:hunter2@example.org/\nAuthorization: Basic hunter2\nCI_TOKEN=hunter2 a.c"
    )
    assert "hunter2" not in (kept := failures.cleaned(pasted)) and kept.endswith(" a.c")


@pytest.mark.parametrize(
    ("body", "names"),
    [
        ('Broken by 1234abcd.\n\nFixes: 5fe60fd2 ("Add it")', ["id:5fe60fd2"]),
        ("A bug introduced in\nCL 245327, which ...", ["review:245327"]),
        ("https://x-review.googlesource.com/c/x/+/51265 broke\nLinux.", ["review:51265"]),
        ("CL 12 introduced a nasty race.", ["review:12"]),
        ("CL 12 introduced a new flag.\n\nFixes: 1234567\nFixes #7", []),
        ("> This regressed in 5fe60fd2.", []),
    ],
)
def test_a_message_names_its_cause(body, names):
    assert causes(f"Mend it\n\n{body}\n") == names
