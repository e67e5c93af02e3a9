"""Comments, docstrings and layout do not count, and everything else does."""

import ast

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.lab import REPOSITORY

from gen_sweep.launcher.code.agreement import Part, agree, labels
from gen_sweep.launcher.code.fingerprints import fingerprint

SAME = [
    ("py", "x=f(1,'a')", '"""About."""\n# why\nx = f(\n    1,\n    "a",\n)  # so\n'),
    ("py", "def f():\n  pass", 'def f():\n\t"""Do nothing."""'),
    ("py", "class A:\n  x: int = 1", 'class A:\n  x: int = 1\n  """the help of x"""'),
    ("py", "x = 1000; y = 0.001\n", "\ufeffx = 1_000\r\ny = 1e-3\r\n"),
    (
        "yaml",
        "a: [1, b]\nc: x",
        "\ufeff# why\r\n---\r\na:\r\n  - 1   # so\r\n  - 'b'\r\nc: \"x\"\r\n",
    ),
    ("json", '{"a":[1,2]}', '\ufeff{\r\n  "a": [1, 2]\r\n}\r\n'),
    ("toml", 'a=[1,2]\nb="#"', '# it\'s\na = [1, 2]  # so\n\nb = "#"'),
    ("gin", "f.a=1", "# why\nf.a = 1\n"),
    ("sh", "echo $# 'a # b'", "# it's\n\n  echo $# 'a # b'  # so\n"),
    ("ini", "[a]\nb=1", "; why\n[a]\n\nb = 1\r\n"),
]
DIFFERENT = [
    ("py", "x = 1", "x = 1.0"),
    ("py", "x = 1", "x = True"),
    ("py", "x = 'a'", "x = 'a '"),
    ("py", "if a:\n  b\n  c", "if a:\n  b\nc"),
    ("py", "if a:\n  b\nelse:\n  pass", "if a:\n  pass\nelse:\n  b"),
    ("py", "f(a[1:])", "f(a[:1])"),
    ("py", "def f(*, a=1, b): pass", "def f(*, a, b=1): pass"),
    ("py", '"""[default: 1]"""\nimport docopt', '"""[default: 2]"""\nimport docopt'),
    ("py", "x = (", "x = ["),
    ("yaml", "a: 1", "a: '1'"),
    ("yaml", "a: 1e-3", "a: '1e-3'"),
    ("yaml", "a: null", "a: 'null'"),
    ("yaml", "a: 1", "# @package _global_\na: 1"),
    ("yaml", "a: {b: 1}\nc: 1", "a: {b: 1, c: 1}"),
    ("json", '{"a": 1}', '{"a": 1.0}'),
    ("toml", 'a = "x # 1"', 'a = "x # 2"'),
    ("sh", "#!/bin/sh\na", "#!/bin/bash\na"),
    ("ini", "a = x # 1", "a = x # 2"),
    ("xml", "<a/>", "<b/>"),
]


@pytest.mark.parametrize(("ending", "first", "second"), SAME)
def test_an_edit_that_does_not_count(ending, first, second):
    assert fingerprint(f"a.{ending}", first.encode()) == fingerprint(f"a.{ending}", second.encode())


@pytest.mark.parametrize(("ending", "first", "second"), DIFFERENT)
def test_an_edit_that_counts(ending, first, second):
    assert fingerprint(f"a.{ending}", first.encode()) != fingerprint(f"a.{ending}", second.encode())


def test_real_modules_keep_their_fingerprints_when_python_lays_them_out_anew():
    for path in sorted((REPOSITORY / "launcher/state").glob("*.py")):
        source = path.read_bytes()
        relaid = ast.unparse(ast.parse(source)).encode()
        assert relaid != source
        assert fingerprint("a.py", relaid) == fingerprint("a.py", source), path


def test_stored_fingerprints_never_change():
    source = b"def f(a, *, b=1):\n    return [x for x in a if x > b], f'{a!r}'\n"
    assert [fingerprint("a.py", source), fingerprint("a.yaml", b"a: [1, b]")] == [
        "5e43986ac924fbfa",
        "007cc54ceb6f70d8",
    ]


CODES = st.dictionaries(
    st.sampled_from([Part("study", name) for name in "abc"]),
    st.frozensets(st.sampled_from("12"), min_size=1),
)


@given(st.lists(CODES, max_size=8))
def test_jobs_with_one_label_always_agree_and_jobs_that_all_agree_have_one_label(codes):
    names = labels(codes, range(len(codes)))
    pairs = [(a, b) for a in range(len(codes)) for b in range(a)]
    assert all(agree(codes[a], codes[b]) for a, b in pairs if names[a] == names[b])
    if all(agree(codes[a], codes[b]) for a, b in pairs):
        assert len(set(names)) <= 1
