"""The demo's pictures: seven shapes in four styles, and people seen by cameras."""

import numpy as np
from PIL import Image, ImageDraw, ImageFilter

SIDE = 96  # drawn large and then halved, for smooth edges
STYLES = ("photo", "art_painting", "cartoon", "sketch")


def _ring(radii: list[float], start: float = 0.0) -> np.ndarray:
    angles = start + np.linspace(0, 2 * np.pi, len(radii), endpoint=False)
    return np.array(radii)[:, None] * np.stack([np.sin(angles), -np.cos(angles)], 1)


_ARM = np.array([(-0.27, -1), (0.27, -1), (0.27, -0.27)])
_QUARTER_TURN = np.array([(0, 1), (-1, 0)])
SHAPES = {
    "bar": np.array([(-1, -0.3), (1, -0.3), (1, 0.3), (-1, 0.3)]),
    "bow": np.array([(-0.9, -0.8), (0.9, 0.8), (0.9, -0.8), (-0.9, 0.8)]),
    "cross": np.concatenate([_ARM @ np.linalg.matrix_power(_QUARTER_TURN, i) for i in range(4)]),
    "disc": _ring([0.85] * 24),
    "pillar": np.array([(-0.3, -1), (0.3, -1), (0.3, 1), (-0.3, 1)]),
    "triangle": _ring([1.1] * 3),
    "wedge": _ring([1.1] * 3, np.pi),
}


def _colour(random: np.random.RandomState, low: int, high: int) -> tuple[int, ...]:
    return tuple(random.randint(low, high, 3).tolist())


def _texture(random: np.random.RandomState, low: int, high: int, grain: int) -> Image.Image:
    cells = np.array(_colour(random, low, high)) + random.normal(0, 22, (grain, grain, 3))
    image = Image.fromarray(cells.clip(0, 255).astype(np.uint8))
    return image.resize((SIDE, SIDE), Image.Resampling.BICUBIC)


def shape(name: str, style: str, random: np.random.RandomState) -> Image.Image:
    angle = random.uniform(-0.15, 0.15)
    turn = np.array([(np.cos(angle), np.sin(angle)), (-np.sin(angle), np.cos(angle))])
    corners = SHAPES[name] @ turn * random.uniform(0.26, 0.38) + random.uniform(0.4, 0.6, 2)
    outline = (corners * SIDE).ravel().tolist()
    if style in ("photo", "art_painting"):
        inside = Image.new("L", (SIDE, SIDE))
        ImageDraw.Draw(inside).polygon(outline, fill=255)
        if style == "photo":  # a dark, grainy thing on a soft, light ground
            layers = _texture(random, 20, 110, 32), _texture(random, 140, 220, 4)
        else:  # blotches of any colour, and soft edges
            layers = _texture(random, 0, 170, 8), _texture(random, 90, 256, 14)
            inside = inside.filter(ImageFilter.GaussianBlur(3))
        image = Image.composite(*layers, inside)
    else:
        flat = style == "cartoon"
        image = Image.new("RGB", (SIDE, SIDE), _colour(random, 70, 256) if flat else "white")
        pen = ImageDraw.Draw(image)
        pen.polygon(outline, fill=_colour(random, 60, 256) if flat else None)
        pen.line(outline + outline[:2], fill="black", width=3 if flat else 2, joint="curve")
    return image.reduce(2)


def person(identity: list[int], camera: int, random: np.random.RandomState) -> Image.Image:
    """Clothes belong to the identity, light and ground to the camera, and pose to the shot."""
    wardrobe, view = (
        np.random.RandomState(identity),
        np.random.RandomState([identity[0], camera, 1]),
    )
    shirt, trousers, hair = (_colour(wardrobe, 0, 256) for _ in range(3))
    image = Image.new("RGB", (48, 96), _colour(view, 90, 170))
    pen, x, stride = ImageDraw.Draw(image), 24 + random.randint(-3, 4), random.randint(4, 11)
    pen.ellipse((x - 8, 3, x + 8, 21), fill=hair)
    pen.line((x - stride, 93, x, 48, x + stride, 93), fill=trousers, width=13)
    pen.rounded_rectangle((x - 16, 20, x + 16, 56), 6, fill=shirt)
    lit = np.asarray(image.reduce(2)) * view.uniform(0.8, 1.2, 3) + random.normal(0, 8, (48, 24, 3))
    return Image.fromarray(lit.clip(0, 255).astype(np.uint8))
