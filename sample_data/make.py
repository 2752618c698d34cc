"""Draw every file in this folder: `python sample_data/make.py [FOLDER]`.

The stereo scene is ray traced, so its disparities are exact and its geometry is known. Lengths are in
millimetres, in the left camera's frame: x right, y down, z forward. Nothing here uses gpuproc.
"""

import json
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path

import imagecodecs
import numpy as np
import tifffile
from numpy.typing import NDArray

Floats = NDArray[np.float64]

WIDTH, HEIGHT = 600, 400
FOCAL, CX, CY = 620.0, 296.5, 203.25
BASELINE, DOFFS, NDISP = 160.0, 6.5, 64
# The raw cameras stand at the same places. Each has fx, fy, cx, cy, k1 and k2, and a turn about x and z.
RAW_WIDTH, RAW_HEIGHT = 480, 320
RAW_CAMERAS = {
    "left": ((430.0, 431.0, 243.5, 157.0, -0.28, 0.07), (0.0, 0.0)),
    "right": ((434.0, 434.5, 236.0, 163.5, -0.27, 0.06), (0.02, -0.015)),
}

# The camera stands above the floor and looks a little down. These are the room's axes as it sees them.
PITCH = np.radians(17)
RIGHT = np.array([1.0, 0.0, 0.0])
UP = np.array([0.0, -np.cos(PITCH), -np.sin(PITCH)])
AHEAD = np.cross(UP, RIGHT)
FOOT = -900 * UP


def room(right: float, up: float, ahead: float) -> Floats:
    return FOOT + right * RIGHT + up * UP + ahead * AHEAD


# A plane is the points p with normal . p = offset.
PLANES = {"floor": (UP, UP @ FOOT), "wall": (-AHEAD, -AHEAD @ room(0, 0, 4600))}
SPHERES = {
    "red": (room(-90, 430, 2750), 430.0),
    "teal": (room(-900, 300, 3300), 300.0),
    "gold": (room(520, 200, 1950), 200.0),
    "blue": (room(1020, 340, 3600), 340.0),
    "white": (room(-470, 120, 1750), 120.0),
}
SPHERE_COLORS = [(0.7, 0.05, 0.04), (0.02, 0.42, 0.38), (0.9, 0.5, 0.05), (0.05, 0.14, 0.6), (0.8, 0.8, 0.8)]
FLOOR, WALL, FIRST_SPHERE = 0, 1, 2
LAMP, LAMP_RADIUS = room(-2200, 3200, 700), 450.0
SKY = np.array([0.55, 0.65, 0.8])


def dot(first: Floats, second: Floats) -> Floats:
    return np.einsum("...i,...i->...", first, second)


def unit(vectors: Floats) -> Floats:
    return vectors / np.sqrt(dot(vectors, vectors))[..., None]


def trace(origins: Floats, rays: Floats) -> tuple[Floats, NDArray[np.intp]]:
    """How many ray lengths away the first surface is (infinity for none), and which it is."""
    distances = []
    with np.errstate(divide="ignore", invalid="ignore"):
        for normal, offset in PLANES.values():
            distances.append((offset - origins @ normal) / (rays @ normal))
        for centre, radius in SPHERES.values():
            away = centre - origins
            square, along = dot(rays, rays), dot(rays, away)
            distances.append((along - np.sqrt(along**2 - square * (dot(away, away) - radius**2))) / square)
    ahead = np.where(np.array(distances) > 1e-6, distances, np.inf)
    return ahead.min(axis=0), ahead.argmin(axis=0)


def surface(points: Floats, which: NDArray[np.intp]) -> tuple[Floats, Floats]:
    """The normal and the colour at each point."""
    normals, colors = np.empty_like(points), np.empty_like(points)
    right, up, ahead = ((points - FOOT) @ axis for axis in (RIGHT, UP, AHEAD))
    is_dark = (np.floor((right + ahead) / 420) + np.floor((ahead - right) / 420)) % 2 == 0
    tiles = np.where(is_dark[..., None], (0.1, 0.11, 0.14), (0.8, 0.76, 0.68))
    course, height = np.divmod(up, 130)
    brick, length = np.divmod(right + 170 * course, 340)
    tone = 0.8 + 0.2 * np.sin(12.9 * brick + 78.2 * course)
    is_mortar = (height < 14) | (length < 14)
    bricks = np.where(is_mortar[..., None], (0.62, 0.6, 0.55), tone[..., None] * (0.52, 0.27, 0.17))
    for index, (normal, _), texture in zip((FLOOR, WALL), PLANES.values(), (tiles, bricks), strict=True):
        normals[which == index], colors[which == index] = normal, texture[which == index]
    for index, ((centre, radius), color) in enumerate(zip(SPHERES.values(), SPHERE_COLORS, strict=True)):
        here = which == FIRST_SPHERE + index
        normals[here], colors[here] = (points[here] - centre) / radius, color
    return normals, colors


def grain(points: Floats) -> Floats:
    """A factor near 1 that never repeats, as on stone. It is a sum of waves that run in all directions."""
    index = np.arange(48)
    height, angle = 1 - (2 * index + 1) / len(index), 2.4 * index
    across = np.sqrt(1 - height**2)
    lengths = 18 * 8 ** (index * 0.618 % 1)
    waves = np.array([across * np.cos(angle), across * np.sin(angle), height]) * 2 * np.pi / lengths
    return np.exp(0.04 * np.sin((points @ waves + index**2).astype(np.float32)).sum(axis=-1))


def light(origins: Floats, rays: Floats, lamp: Floats, is_rough: bool, bounces: int = 1) -> Floats:
    """The light that comes back along unit rays: diffuse with shadows, and any highlight and reflection.

    The stereo views are of rough surfaces, because a matcher needs texture and is misled by a mirror.
    """
    distance, which = trace(origins, rays)
    missed = np.isinf(distance)
    points = origins + np.where(missed, 1, distance)[..., None] * rays
    normals, colors = surface(points, which)
    to_lamp = unit(lamp - points)
    is_lit = trace(points, lamp - points)[0] > 1
    facing = np.maximum(dot(normals, to_lamp), 0) * is_lit
    ambient = (0.28 + 0.12 * (normals @ UP))[..., None] * SKY
    result = colors * (ambient + facing[..., None] * (1.0, 0.92, 0.8))
    if is_rough:
        result *= grain(points)[..., None]
    elif bounces:
        mirrored = rays - 2 * dot(rays, normals)[..., None] * normals
        grazing = (1 + dot(rays, normals)) ** 4
        gloss = np.where(which == WALL, 0, 0.07 + 0.3 * grazing)[..., None]
        highlight = np.maximum(dot(mirrored, to_lamp), 0) ** 90 * (which >= FIRST_SPHERE) * is_lit
        result += (
            gloss * (light(points, mirrored, lamp, is_rough, bounces - 1) - result) + highlight[..., None]
        )
    return np.where(missed[..., None], SKY, result)


def pixel_rays(shift_x: float = 0, shift_y: float = 0) -> Floats:
    """Rays with z = 1, so that a distance along one is a depth."""
    y, x = np.mgrid[:HEIGHT, :WIDTH]
    return np.stack([(x + shift_x - CX) / FOCAL, (y + shift_y - CY) / FOCAL, np.ones(x.shape)], axis=-1)


def right_rays(shift_x: float, shift_y: float) -> Floats:
    return pixel_rays(shift_x - DOFFS, shift_y)


def turn_of(side: str) -> Floats:
    """The rotation from the left camera's frame to this raw camera's."""
    (cos_x, cos_z), (sin_x, sin_z) = np.cos(RAW_CAMERAS[side][1]), np.sin(RAW_CAMERAS[side][1])
    about_x = np.array([[1, 0, 0], [0, cos_x, -sin_x], [0, sin_x, cos_x]])
    return np.array([[cos_z, -sin_z, 0], [sin_z, cos_z, 0], [0, 0, 1]]) @ about_x


def raw_rays(side: str, shift_x: float, shift_y: float) -> Floats:
    """The rays that a lens with radial distortion bends onto each pixel."""
    fx, fy, cx, cy, k1, k2 = RAW_CAMERAS[side][0]
    y, x = np.mgrid[:RAW_HEIGHT, :RAW_WIDTH]
    x, y, scale = (x + shift_x - cx) / fx, (y + shift_y - cy) / fy, np.ones(x.shape)
    for _ in range(20):
        square = (x**2 + y**2) / scale**2
        scale = 1 + k1 * square + k2 * square**2
    return np.stack([x / scale, y / scale, np.ones(x.shape)], axis=-1) @ turn_of(side)


def photograph(
    rays: Callable[[float, float], Floats], across: float = 0, is_rough: bool = True, samples: int = 4
) -> Floats:
    """RGB in 0..1. Each sample takes its own spot of the pixel and of the lamp, which softens both."""
    total = np.zeros(rays(0, 0).shape)
    for index in range(samples**2):
        shifts = ((step + 0.5) / samples - 0.5 for step in divmod(index, samples))
        angle, reach = 2.4 * index, LAMP_RADIUS * np.sqrt((index + 0.5) / samples**2)
        lamp = LAMP + reach * (np.cos(angle) * RIGHT + np.sin(angle) * AHEAD)
        total += np.clip(
            light(np.zeros_like(total) + across * RIGHT, unit(rays(*shifts)), lamp, is_rough), 0, 1
        )
    return (total / samples**2) ** (1 / 2.2)


def quantize(values: Floats, dtype: type[np.unsignedinteger]) -> NDArray[np.unsignedinteger]:
    return np.rint(values * np.iinfo(dtype).max).astype(dtype)


def write_png(path: Path, pixels: NDArray[np.unsignedinteger]) -> None:
    path.write_bytes(imagecodecs.png_encode(np.ascontiguousarray(pixels), level=9))


def write_stereo(folder: Path) -> None:
    rays = pixel_rays()
    depth, _ = trace(np.zeros_like(rays), rays)
    disparity = FOCAL * BASELINE / depth - DOFFS
    points = rays * depth[..., None]
    is_hidden = trace(points, BASELINE * RIGHT - points)[0] < 1
    seen_by_both = ~is_hidden & (np.arange(WIDTH) >= disparity)

    write_png(folder / "left.png", quantize(photograph(pixel_rays), np.uint8))
    write_png(folder / "right.png", quantize(photograph(right_rays, BASELINE), np.uint8))
    write_png(folder / "mask.png", quantize(seen_by_both, np.uint8))
    write_png(folder / "disparity_kitti.png", np.rint(256 * disparity * seen_by_both).astype(np.uint16))
    header = f"Pf\n{WIDTH} {HEIGHT}\n-1.0\n".encode()
    (folder / "disparity.pfm").write_bytes(header + disparity[::-1].astype("<f4").tobytes())
    cameras = [f"[{FOCAL:g} 0 {cx:g}; 0 {FOCAL:g} {CY:g}; 0 0 1]" for cx in (CX, CX + DOFFS)]
    (folder / "calib.txt").write_text(
        f"cam0={cameras[0]}\ncam1={cameras[1]}\ndoffs={DOFFS:g}\nbaseline={BASELINE:g}\n"
        f"width={WIDTH}\nheight={HEIGHT}\nndisp={NDISP}\n"
    )
    scene = {
        "unit": "mm",
        "camera": {"focal": FOCAL, "cx": CX, "cy": CY, "baseline": BASELINE, "doffs": DOFFS},
        "planes": {
            name: {"normal": (normal.round(12) + 0).tolist(), "offset": round(offset, 9)}
            for name, (normal, offset) in PLANES.items()
        },
        "spheres": {
            name: {"centre": centre.round(9).tolist(), "radius": radius}
            for name, (centre, radius) in SPHERES.items()
        },
    }
    (folder / "scene.json").write_text(json.dumps(scene, indent=2) + "\n")


def write_raw(folder: Path) -> None:
    """One pair as a rig would take it, and a camera chain as Kalibr writes it, in metres."""
    lines = []
    for number, (side, (lens, _)) in enumerate(RAW_CAMERAS.items()):
        picture = quantize(photograph(partial(raw_rays, side), number * BASELINE), np.uint8)
        (folder / side).mkdir(parents=True, exist_ok=True)
        (folder / side / "0001.jpg").write_bytes(imagecodecs.jpeg8_encode(picture, level=95))
        lines += [f"cam{number}:", "  camera_model: pinhole", f"  intrinsics: {list(lens[:4])}"]
        lines += ["  distortion_model: radtan", f"  distortion_coeffs: {[*lens[4:], 0.0, 0.0]}"]
        lines.append(f"  resolution: [{RAW_WIDTH}, {RAW_HEIGHT}]")
    pose = np.eye(4)
    pose[:3] = turn_of("right") @ np.column_stack([np.eye(3), -BASELINE / 1000 * RIGHT])
    lines += ["  T_cn_cnm1:", *(f"  - {row}" for row in (pose.round(12) + 0).tolist())]
    (folder / "camchain.yaml").write_text("\n".join(lines) + "\n")


def write_images(folder: Path) -> None:
    picture = photograph(pixel_rays, is_rough=False)
    crop = np.ascontiguousarray(quantize(picture[20:337, 110:561], np.uint8))
    (folder / "spheres.jpg").write_bytes(imagecodecs.jpeg8_encode(crop, level=90))

    y, x = np.mgrid[-96:97, -128:129]
    write_png(folder / "rings.png", quantize(0.5 + 0.5 * np.cos((x**2 + y**2) * np.pi / 360), np.uint8))

    y, x = np.mgrid[-1:1:101j, -1:1:101j]
    hues = 0.5 + 0.5 * np.cos(np.arctan2(y, x)[..., None] - np.radians([0, 120, 240]))
    alpha = np.clip(8 * (1 - np.hypot(x, y)), 0, 1)
    write_png(folder / "wheel_rgba.png", quantize(np.dstack([hues, alpha]), np.uint8))

    y, x = np.mgrid[0:1:75j, 0:1:131j]
    write_png(folder / "ramp_16bit.png", quantize(np.dstack([x, y, 1 - x * y]), np.uint16))

    y, x = np.mgrid[:97, :127]
    hill, pit = (np.exp(-((x - cx) ** 2 + (y - cy) ** 2) / 300) for cx, cy in ((30, 25), (95, 70)))
    tifffile.imwrite(folder / "hills_float.tif", (8 * hill - 3 * pit).astype(np.float32), metadata=None)


def main(root: Path) -> None:
    for name, write in (("stereo", write_stereo), ("raw", write_raw), ("images", write_images)):
        (root / name).mkdir(parents=True, exist_ok=True)
        write(root / name)


if __name__ == "__main__":
    main(Path(sys.argv[1]) if len(sys.argv) > 1 else Path(__file__).parent)
