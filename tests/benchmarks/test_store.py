"""The corpus is kept, grown and, when room is short, given up."""

from benchmarks.files import listing
from benchmarks.store import Store


def test_copies_are_made_once_and_a_part_has_just_its_files(tmp_path):
    store = Store(tmp_path)
    store.scratch.mkdir()
    originals = store.originals("tile", 3)
    made = {path: path.stat().st_mtime_ns for path in listing(store.copies(originals, 5, 0).folder)}
    more = Store(tmp_path).copies(originals, 8, 0)
    assert made == {path: path.stat().st_mtime_ns for path in made}
    assert len({path.stat().st_ino for path in listing(more.folder)}) == 8
    assert [path.name for path in listing(store.copies(originals, 2, 0).folder)] == [
        more.name(0),
        more.name(1),
    ]


def test_other_kinds_make_room_and_then_the_count_falls(tmp_path, monkeypatch):
    store = Store(tmp_path)
    store.scratch.mkdir()
    tiles = store.copies(store.originals("tile", 1), 4, 0)
    (patch,) = store.originals("patch", 1)
    monkeypatch.setattr(store, "_room", lambda: 3 * patch.stat().st_size)
    assert len(store.copies([patch], 10, 0)) == 3
    assert not tiles.folder.exists()
