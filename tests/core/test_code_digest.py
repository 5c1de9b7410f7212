"""Which edits to a source count."""

import random

import pytest

from tunewright.core.code_digest import code_digest


@pytest.fixture
def digest(tmp_path):
    def of(suffix, text):
        (path := tmp_path / f"source{suffix}").write_bytes(text.encode())
        return code_digest(path)

    return of


@pytest.mark.parametrize(
    ("suffix", "one", "other", "same"),
    [
        (
            ".py",
            "def f(x):\n  return {'a':x}",
            '"""M."""\r\ndef f(x):  # c\r\n\t"D."\r\n\treturn {"a": (x),}\r\n',
            True,
        ),
        (".py", "x = 1", "x = 1.0", False),
        (".py", "x = '# a'", "x = '# b'", False),
        (".py", "if a:\n  b()\nc()", "if a:\n  b()\n  c()", False),
        (".py", "x[1:]", "x[:1]", False),
        (".py", "def (", "def ( ", False),
        (".cl", "int a; // don't\nint b;", "/* it's\n */\nint  a;\r\n\r\n  int b; // x\n", True),
        (".cu", 'printf("// a");', 'printf("// b");', False),
        (".cu", 'c = \'"\'; d = "/* a */";', 'c = \'"\'; d = "/* b */";', False),
        (".cu", 's = R"(" // a\n)";', 's = R"(" // b\n)";', False),
        (".cl", "// a\nint b;", "// a\\\nint b;", False),
        (".h", "#define A 1\nb", "#define A 1 /*\n*/ b", False),
        (".h", "#define A(x)", "#define A (x)", False),
        (".csv", "1 // a", "1 // b", False),
    ],
)
def test_only_what_changes_the_code_counts(digest, suffix, one, other, same):
    assert (digest(suffix, one) == digest(suffix, other)) == same


@pytest.mark.parametrize(("suffix", "opener"), [(".py", "#"), (".cl", "//")])
def test_no_comment_counts_or_hides_an_edit(digest, suffix, opener):
    rng, lines = random.Random(0), ["a = 1;", "b = '#';", 'c = "/* //";', "d = a / 2;"]
    for _ in range(50):
        comments = ("".join(rng.choices("\"'/*# é", k=6)) for _ in lines)
        text = "".join(f"{line} {opener} {comment}\n" for line, comment in zip(lines, comments, strict=True))
        assert (
            digest(suffix, text) == digest(suffix, "\n".join(lines)) != digest(suffix, text.replace("2", "3"))
        )
