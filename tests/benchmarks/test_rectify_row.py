"""The row `rectify` and its peer do the same work."""

import cv2

from benchmarks import corpus, peer
from benchmarks.catalogue import JOBS
from tests.cli.runner import succeed


def test_frames_are_those_of_the_peer(tmp_path):
    frame, peers, ours = tmp_path / "a.png", tmp_path / "peer", tmp_path / "out"
    cv2.imwrite(str(frame), corpus.mosaic(corpus.photos(), 1080, 1920, 0))
    peers.mkdir()
    peer.rectify(str(tmp_path), str(peers), frame.name)
    (job,) = (job for job in JOBS if job.name == "rectify")
    succeed(job.command, frame, *job.options.split(), "-o", ours, "--device", "cpu")
    assert sorted(path.name for path in ours.glob("[!.]*")) == ["a.png", job.also_writes]
    before, theirs, made = (cv2.imread(str(folder / "a.png")) for folder in (tmp_path, peers, ours))
    assert cv2.absdiff(made, theirs).mean() < 0.2 < 10 < cv2.absdiff(made, before).mean()
