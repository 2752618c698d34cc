"""The size in a JSON member, as different programs write it."""

import json

import pytest

from gpuproc.samples.descriptions import with_size


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize(("stated", "expected"), [((60, 40), (30, 20)), (("60", "40"), ("30", "20"))])
def test_the_size_follows_in_its_own_spelling(encoding, stated, expected):
    data = json.dumps({"width": stated[0], "height": stated[1], "caption": "café"}, ensure_ascii=False)
    found = json.loads(with_size(data.encode(encoding), ((60, 40),), (30, 20)))
    assert found == {"width": expected[0], "height": expected[1], "caption": "café"}
