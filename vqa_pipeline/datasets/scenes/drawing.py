"""The demo's pictures: a few coloured shapes on a shaded background."""

from dataclasses import dataclass
from random import Random

import cv2
import numpy as np

COLOURS_RGB = {
    "red": (215, 40, 40),
    "green": (40, 165, 60),
    "blue": (45, 90, 220),
    "yellow": (240, 215, 45),
    "purple": (145, 55, 185),
    "orange": (245, 135, 25),
}
FORMS = ("circle", "square", "triangle")


@dataclass(frozen=True)
class Shape:
    colour: str
    form: str
    x: int  # of the centre, in pixels
    y: int
    radius: int  # half the side of its box

    @property
    def name(self) -> str:
        return f"{self.colour} {self.form}"

    @property
    def box_xywh(self) -> tuple[int, int, int, int]:
        return self.x - self.radius, self.y - self.radius, 2 * self.radius, 2 * self.radius

    def touches(self, other: "Shape") -> bool:
        reach = self.radius + other.radius + 4
        return abs(self.x - other.x) < reach and abs(self.y - other.y) < reach


@dataclass(frozen=True)
class Scene:
    width: int
    height: int
    shapes: list[Shape]


def with_article(name: str) -> str:
    return f"{'an' if name[0] == 'o' else 'a'} {name}"


def compose_scene(random: Random) -> Scene:
    width, height = random.randint(128, 192), random.randint(128, 160)
    wanted = random.randint(2, 5)
    shapes: list[Shape] = []
    for _ in range(200):
        radius = random.randint(11, 24)
        x, y = (random.randint(radius + 1, side - radius - 2) for side in (width, height))
        shape = Shape(random.choice(list(COLOURS_RGB)), random.choice(FORMS), x, y, radius)
        if not any(shape.touches(other) for other in shapes):
            shapes.append(shape)
        if len(shapes) == wanted:
            break
    return Scene(width, height, shapes)


def draw_png(scene: Scene, random: Random) -> bytes:
    grey = random.choice([random.randint(25, 80), random.randint(170, 235)])
    top, bottom = ([grey + random.randint(-18, 18) for _ in range(3)] for _ in range(2))
    canvas = np.linspace(top, bottom, scene.height).astype(np.uint8)[:, None].repeat(scene.width, 1)
    for shape in scene.shapes:
        shade = random.uniform(0.82, 1.08)
        bgr = [shade * level + random.uniform(-8, 8) for level in COLOURS_RGB[shape.colour][::-1]]
        x, y, r = shape.x, shape.y, shape.radius
        if shape.form == "circle":
            cv2.circle(canvas, (x, y), r, bgr, cv2.FILLED, cv2.LINE_AA)
        else:
            upper = [(x, y - r)] if shape.form == "triangle" else [(x - r, y - r), (x + r, y - r)]
            corners = np.array([*upper, (x + r, y + r), (x - r, y + r)], np.int32)
            cv2.fillConvexPoly(canvas, corners, bgr, cv2.LINE_AA)
    return cv2.imencode(".png", canvas)[1].tobytes()
