import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gen_sweep.launcher import SweepError
from gen_sweep.launcher.parameters.overrides import parse_overrides


@pytest.mark.parametrize(
    ("text", "values"),
    [
        ("1,2, 3", [1, 2, 3]),
        ("1e-4,0.5", [0.0001, 0.5]),
        ("true,False,null", [True, False, None]),
        ("no,on,010,1.10,12:30", ["no", "on", "010", "1.10", "12:30"]),
        ("[64, 64],[128]", [[64, 64], [128]]),
        ("(256,256)", ["(256,256)"]),
        ("'a,b','1'", ["a,b", "1"]),
        ("it's,that's", ["it's", "that's"]),
        ("a=b #c", ["a=b #c"]),
        ("''", [""]),
    ],
)
def test_set_reads_values_as_they_were_meant(text, values):
    assert repr(parse_overrides([f"key={text}"])) == repr({"key": values})


@pytest.mark.parametrize("assignments", [["key"], ["key="], ["key=1,"], ["key=[1"], ["k=1", "k=2"]])
def test_set_refuses_what_is_unclear(assignments):
    with pytest.raises(SweepError, match="--set"):
        parse_overrides(assignments)


@given(st.lists(st.text(st.characters(min_codepoint=32, max_codepoint=126)), min_size=1))
def test_quoted_text_is_always_text(texts):
    assert parse_overrides(["key=" + ",".join(map(json.dumps, texts))]) == {"key": texts}
