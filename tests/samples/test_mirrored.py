"""Mirrored folders are planned as columns. The plan must be the one that pairing each sample gives."""

import pytest

import gpuproc
from gpuproc.engine.plan import planning
from gpuproc.samples.requests import member_requests
from tests.cli.corpus import save
from tests.support import plan

pytestmark = pytest.mark.usefixtures("here")


@pytest.mark.parametrize("destination", [("out",), ("out", "tif"), ("out/", None, "{stem}_half")])
@pytest.mark.parametrize("mask_type", ["png", "jpg"])
def test_columns_and_pairing_give_the_same_plan(monkeypatch, destination, mask_type):
    for stem in "a", "b.1", "deep/a", "deep/c":
        for path in f"photos/{stem}.jpg", f"labels/{stem}.{mask_type}", f"kinect/{stem}.png":
            save(path)
    save(f"labels/spare.{mask_type}")
    members, quick, used = (
        member_requests({"mask": "labels", "depth": "kinect"}),
        planning.mirrored_samples,
        [],
    )

    def planned():
        where = planning.Destination(*destination)
        return list(plan("photos", [gpuproc.PyrDown()], where, recursive=True, members=members))

    monkeypatch.setattr(planning, "mirrored_samples", lambda *given: used.append(quick(*given)) or used[-1])
    as_columns = planned()
    monkeypatch.setattr(planning, "mirrored_samples", lambda *given: None)
    assert used[0] is not None and len(as_columns) == 4 and as_columns == planned()


def test_a_mask_in_the_output_folder_is_not_overwritten():
    save("photos/a.jpg")
    save("out/labels/a.png")
    with pytest.raises(gpuproc.UsageError, match="would overwrite the input out/labels/a"):
        gpuproc.run("photos", gpuproc.PyrDown(), "out", members={"mask": "out/labels"}, existing="overwrite")
