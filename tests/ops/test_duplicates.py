"""Finding and grouping copies, from fingerprints."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from PIL import Image, ImageColor, ImageDraw, ImageFont, ImageOps

import gpuproc
from benchmarks.edits import EDITS
from gpuproc.ops.audit.duplicates import grouping
from gpuproc.ops.audit.duplicates.cpu import CpuMatcher
from gpuproc.ops.audit.duplicates.cuda import CudaMatcher
from gpuproc.ops.audit.duplicates.features import BINS, FEATURES, NO_MATCH
from gpuproc.ops.audit.records import FINGERPRINT
from gpuproc.ops.step import Hardware
from tests.ops.photos import NAMES, photo, texture

ON_CPU = Hardware(None, None, 2)


def groups_of(pictures):
    """`pictures` are by name."""
    step = gpuproc.Audit(min_side=0)
    summary = step.summary()
    for index, (name, picture) in enumerate(pictures.items()):
        summary.add(index, str(name), gpuproc.audit(np.asarray(picture)))
    names = {str(name): name for name in pictures}
    return [[names[each] for each in group] for group in step.concluded(summary, [], ON_CPU).groups]


def fingerprint(picture):
    return gpuproc.audit(np.asarray(picture)).record[-FINGERPRINT.itemsize :]


def shirt(color):
    """A figure on white, as a shop shows it."""
    picture = Image.new("RGB", (200, 240), "white")
    folds = photo(2).convert("L").resize((100, 120))
    picture.paste(ImageOps.colorize(folds, "black", color, blackpoint=0, whitepoint=150), (50, 70))
    picture.paste(photo(0).crop((70, 15, 140, 80)), (65, 5))
    picture.paste(photo(1).resize((70, 50)), (65, 190))
    return picture


def product(color, is_unevenly_lit=False):
    """A shirt alone, so that nothing but its colour tells two apart."""
    outline = Image.new("L", (240, 240))
    corners = 84, 26, 120, 40, 160, 22, 222, 62, 200, 104, 180, 90, 186, 222, 60, 216, 62, 92, 38, 108, 16, 60
    ImageDraw.Draw(outline).polygon(corners, 255)
    light = 0.75 + np.asarray(photo(2).convert("L").resize((240, 240)))[..., None] / 560
    cloth = np.minimum(light * ImageColor.getrgb(color), 255)
    ground = np.linspace(250, 215, 240)[:, None, None] if is_unevenly_lit else 255
    return Image.fromarray(np.where(np.asarray(outline)[..., None], cloth, ground).astype(np.uint8))


def letter(text):
    picture = Image.new("L", (128, 128), 255)
    ImageDraw.Draw(picture).text((64, 64), text, 0, ImageFont.load_default(100), "mm", stroke_width=3)
    return picture


def chart(seed):
    picture = Image.new("RGB", (320, 240), "white")
    draw = ImageDraw.Draw(picture)
    draw.rectangle((40, 28, 290, 212), None, "black")
    for at, top in enumerate(np.random.default_rng(seed).integers(35, 200, 6).tolist()):
        draw.rectangle((48 + at * 40, top, 78 + at * 40, 212), "#1f77b4")
    return picture


def watermarked(number):
    picture = Image.new("RGB", (300, 300), "white")
    picture.paste(photo(number).resize((70, 50)), (115, 125))
    ImageDraw.Draw(picture).text(
        (150, 150), "SAMPLE", "grey", ImageFont.load_default(70), "mm", stroke_width=3
    )
    return picture


ON_WHITE = {
    "colours of one shirt": lambda: map(shirt, ("#c03030", "#209020", "#4060ff")),
    "letters": lambda: map(letter, "BEFOPQRbhij"),
    "charts": lambda: map(chart, range(12)),
    "small photographs under one watermark": lambda: map(watermarked, range(len(NAMES))),
}


@pytest.mark.parametrize("edit", EDITS)
def test_copies_are_grouped_with_their_originals_alone(edit):
    random, pictures = np.random.default_rng(0), {}
    for number in range(len(NAMES)):
        pictures |= {number: photo(number), ~number: EDITS[edit].apply(photo(number).convert("RGB"), random)}
    groups = groups_of(pictures)
    assert all(group == [group[0], ~group[0]] for group in groups)
    assert len(groups) >= len(NAMES) - (EDITS[edit].target != 0.99)


def test_all_eight_orientations_of_a_crop_are_found():
    cut = photo(1).crop((20, 0, 240, 150))
    assert [
        len(group) for group in groups_of({-1: photo(1)} | {way: cut.transpose(way) for way in range(7)})
    ] == [8]


def test_the_best_copy_is_first():
    random, original = np.random.default_rng(0), photo(0)
    worse = {name: EDITS[name].apply(original, random) for name in ("halved", "grey", "recompressed")}
    worse["larger, but dark"] = original.resize((300, 300)).point(lambda level: level // 5)
    pictures = worse | {"original": original, "equal": original, "turned": original.rotate(90)}
    order = ["original", "equal", "turned", "recompressed", "grey", "halved", "larger, but dark"]
    assert groups_of(pictures) == [order]


def test_plain_pictures_are_copies_only_if_they_are_equal():
    random, pictures = np.random.default_rng(0), {}
    for level in 0, 3, 128, 255:
        pictures[f"flat {level}"] = np.full((64, 64), level, np.uint8)
    for number in range(8):
        pictures[f"dark {number}"] = random.integers(0, 30, (64, 64), np.uint8)
        horizon = np.where(np.arange(64)[:, None] < 28 + number, 200, 60) + random.integers(0, 5, (64, 64))
        pictures[f"horizon {number}"] = horizon.astype(np.uint8)
    assert groups_of(pictures | {"again": pictures["flat 128"]}) == [["flat 128", "again"]]


@pytest.mark.parametrize(("size", "corner"), [((200, 114), (0, 43)), ((74, 74), (63, 53))])
def test_a_shared_frame_and_caption_make_no_copy(size, corner):
    pictures = {}
    for number in range(len(NAMES)):
        pictures[number] = page = Image.new("RGB", (200, 200), "white")
        page.paste(photo(number).resize(size), corner)
        ImageDraw.Draw(page).text((6, 166), "the same caption", "black", ImageFont.load_default(24))
    assert groups_of(pictures) == []


@pytest.mark.parametrize("kind", ON_WHITE)
def test_different_subjects_on_white_are_no_copies(kind):
    assert groups_of(dict(enumerate(ON_WHITE[kind]()))) == []


@pytest.mark.parametrize("kind", ON_WHITE)
@pytest.mark.parametrize("edit", ["recompressed", "halved", "grey", "mirrored", "turned"])
def test_copies_of_subjects_on_white_are_found(kind, edit):
    original = next(ON_WHITE[kind]())
    assert len(groups_of({0: original, 1: EDITS[edit].apply(original, np.random.default_rng(0))})) == 1


@pytest.mark.parametrize(
    "edit", ["brightened", "captioned", "captioned on a bar", "0 to 10% cut from each side"]
)
def test_a_product_on_white_may_be_edited(edit):
    original = shirt("#c03030")
    copy = EDITS[edit].apply(original, np.random.default_rng(0)).rotate(90, expand=True)
    assert len(groups_of({0: original, 1: copy})) == 1


@pytest.mark.parametrize("is_unevenly_lit", [False, True])
@pytest.mark.parametrize(
    "colors", [("#c03030", "#704020", "#209020", "#202020", "#909090"), ("#3050d0", "#1a2450", "#909090")]
)
def test_a_product_in_another_colour_is_no_copy(colors, is_unevenly_lit):
    for other in colors[1:]:
        assert groups_of({color: product(color, is_unevenly_lit) for color in (colors[0], other)}) == []


@pytest.mark.parametrize("is_unevenly_lit", [False, True])
@pytest.mark.parametrize("edit", ["recompressed", "halved", "brightened", "grey", "turned", "captioned"])
def test_copies_of_a_coloured_product_are_found(edit, is_unevenly_lit):
    original = product("#3050d0", is_unevenly_lit)
    assert len(groups_of({0: original, 1: EDITS[edit].apply(original, np.random.default_rng(0))})) == 1


def test_a_slow_pan_is_cut_into_groups_that_overlap_their_first():
    scene = texture(0, (700, 100))
    groups = groups_of({x: scene.crop((x, 0, x + 100, 100)) for x in range(600)})
    assert max(abs(x - group[0]) for group in groups for x in group) <= 25
    assert sum(map(len, groups)) > 570


class Line:
    """A matcher of points on a line, which match within 10. It offers the nearest of each bin."""

    def __init__(self, points):
        self.points, self.pairs = points, 0

    def matches(self, queries, base, limits):
        self.pairs += len(queries) * len(base)
        found = np.full((len(queries), BINS), NO_MATCH, np.int32)
        for bin in range(min(BINS, len(base))):
            own = base[bin::BINS]
            distances = np.where(
                own <= np.append(-1, base)[limits, None],
                abs(self.points[own] - self.points[queries, None]),
                99,
            )
            found[:, bin] = np.where(distances.min(axis=1) <= 10, own[distances.argmin(axis=1)], NO_MATCH)
        return found


@pytest.mark.parametrize("points", [np.arange(2000) / 8, np.random.default_rng(0).uniform(0, 900, 2000)])
def test_every_picture_matches_its_leader_and_no_two_leaders_match(points):
    leaders = grouping.leaders_of(Line(points), 0, len(points))
    assert (leaders[leaders] == leaders).all()
    assert abs(points - points[leaders]).max() <= 10
    assert np.diff(np.sort(points[np.unique(leaders)])).min() > 10


def test_a_million_near_copies_take_a_linear_search():
    matcher = Line(np.random.default_rng(0).random(1_000_000))
    assert not grouping.leaders_of(matcher, 0, 1_000_000).any()
    assert matcher.pairs < 1_200_000


def test_equal_pictures_are_not_searched(monkeypatch):
    monkeypatch.setattr(CpuMatcher, "matches", None)
    step, finding = gpuproc.Audit(), gpuproc.audit(np.asarray(photo(0)))
    summary = step.summary()
    for index in range(1000):
        summary.add(index, str(index), finding)
    assert step.concluded(summary, [], ON_CPU).groups == [list(map(str, range(1000)))]


@pytest.mark.parametrize("budget", [1 << 20, 120_000], ids=["resident", "in parts"])
def test_the_devices_agree(gpu, budget):
    random = np.random.default_rng(0)
    pictures = [photo(number) for number in range(3)] + [texture(0), Image.new("L", (9, 9))]
    pictures += [edit.apply(photo(number), random) for number in range(2) for edit in EDITS.values()]
    # These straddle the limits.
    pictures += [photo(2).crop((cut, cut // 2, 240, 160)) for cut in range(24, 72, 8)]
    pictures += [Image.blend(photo(0), photo(3), share) for share in (0.5, 0.6, 0.7)]
    pictures += [shirt(f"hsl({hue}, 60%, 45%)").transpose(hue // 12) for hue in range(0, 84, 12)]
    pictures += [shirt("red").crop((12, 0, 200, 225)).convert(mode) for mode in ("RGB", "L")]
    for is_unevenly_lit in False, True:
        pictures += [product(f"rgb({red}, 48, 48)", is_unevenly_lit) for red in (200, 150, 130, 110)]
        pictures += [product(f"hsl(0, 0%, {level}%)", is_unevenly_lit) for level in (15, 25, 40, 55)]
    pictures += [chart(0), chart(0).resize((99, 99)), letter("E"), letter("F"), letter("E").rotate(90)]
    pictures += [Image.blend(chart(0), chart(1), share) for share in (0.2, 0.3, 0.4, 0.5)]
    thumbnails = np.frombuffer(b"".join(map(fingerprint, pictures)), FINGERPRINT)
    numbers = np.arange(len(pictures), dtype=np.int32)
    with ThreadPoolExecutor(1) as threads, gpu.activated():
        ours = CpuMatcher(len(numbers), thumbnails.__getitem__, threads)
        theirs = CudaMatcher(len(numbers), thumbnails.__getitem__, gpu, budget)
        assert (theirs._resident is None) == (budget < 1 << 20)
        if theirs._resident:
            assert theirs._lane.download(theirs._resident, FEATURES).tobytes() == ours._features.tobytes()
        queries = numbers if theirs._resident else numbers[-12:]
        expected = ours.matches(queries, numbers, queries)
        np.testing.assert_array_equal(theirs.matches(queries, numbers, queries), expected)
    assert (expected != NO_MATCH).sum() > len(queries)
