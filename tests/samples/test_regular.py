"""The quick plan of the usual shards gives what the general plan gives."""

import pytest

from gpuproc.engine.plan import planning
from gpuproc.ops.chains.chain import Chain
from gpuproc.samples.requests import member_requests
from tests.cli.archives import picture, write_tar, write_zip

USUAL = [
    f"{folder}{key}{field}" for folder in ("", "a/") for key in "012" for field in (".cls", ".jpg", ".m.json")
]
MASKED = [*USUAL, *(name.replace(".jpg", ".seg.png") for name in USUAL if name.endswith(".jpg"))]
LABEL = {"copy": ".cls"}


@pytest.mark.parametrize(
    ("names", "members", "include", "is_quick"),
    [
        (USUAL, None, (), True),
        (USUAL, {"copy": [".m.json", ".cls"]}, (), True),
        (USUAL, LABEL, "1.*", True),
        ([*USUAL, "9.cls", ".hidden.jpg"], LABEL, (), True),
        (sorted(MASKED), LABEL | {"mask": ".seg.png"}, (), True),
        (MASKED, {"mask": ".seg.png"}, (), False),
        (["1.seg.png", "0.seg.png", "0.jpg", "1.jpg"], {"mask": ".seg.png"}, (), False),
        (MASKED, LABEL, (), False),
        (USUAL[1:], LABEL, (), False),
        ([*USUAL, "0.png"], None, (), False),
        ([*USUAL, "0.left.jpg"], None, (), False),
        ([*USUAL, "../3.jpg"], None, (), False),
    ],
)
def test_the_quick_plan_is_the_general_one(tmp_path, monkeypatch, names, members, include, is_quick):
    content = {name: picture(0, name[-4:]) if name.endswith("g") else b"1" for name in names}
    write_tar(tmp_path / "a.tar", content)
    write_zip(tmp_path / "b.zip", content)

    def planned():
        selection = planning.Selection(include=include, keep_repeats=True, members=member_requests(members))
        inputs = [tmp_path / name for name in ("a.tar", "b.zip", "a.tar")]
        samples, passed_over, _ = planning.plan(inputs, Chain([]), None, selection)
        return list(samples), passed_over.counts()

    with monkeypatch.context() as patch:
        patch.setattr(planning, "regular_samples", lambda *_: None)
        expected = planned()
    if is_quick:
        monkeypatch.setattr("gpuproc.engine.plan.assembling.assembled", None)
    assert planned() == expected
