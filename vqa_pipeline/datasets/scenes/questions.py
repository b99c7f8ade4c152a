"""The demo's questions, each with ten simulated answers."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import permutations
from random import Random

from vqa_pipeline.datasets.scenes.drawing import COLOURS_RGB, FORMS, Scene, Shape, with_article

COLOURS = tuple(COLOURS_RGB)
NUMBER_WORDS = ("none", "one", "two", "three", "four", "five")
ANSWER_GROUPS = (("yes", "no"), tuple("012345"), COLOURS, FORMS)
SHARE_OF_UNUSUAL_KEPT = 0.1
CLEAR_GAP = 16  # pixels by which one shape must lie beyond another for a question to ask about it

# For each side of the picture, how far towards it a shape lies.
TOWARDS: dict[str, Callable[[Shape], int]] = {
    "left": lambda shape: -shape.x,
    "right": lambda shape: shape.x,
    "top": lambda shape: -shape.y,
    "bottom": lambda shape: shape.y,
}
RELATIONS = {"left": "left of", "right": "right of", "top": "above", "bottom": "below"}


@dataclass(frozen=True)
class SceneQuestion:
    question_type: str  # its opening words, as in VQA
    rest: str
    answer: str

    @property
    def text(self) -> str:
        return f"{self.question_type} {self.rest}?".capitalize()


def ask_about(scene: Scene, random: Random) -> list[SceneQuestion]:
    """Up to two questions of each kind."""
    questions = []
    for kind in (_presence, _counts, _attributes, _extremes, _relations):
        candidates = list(dict.fromkeys(kind(scene.shapes, random)))
        questions += random.sample(candidates, min(2, len(candidates)))
    return questions


def simulate_answers(question: SceneQuestion, random: Random) -> list[str]:
    """Ten answers that differ as people's do: other spellings, and up to two slips."""
    truth = question.answer
    others = [answer for answer in _answers_like(truth) if answer != truth]
    spelling = NUMBER_WORDS[int(truth)] if truth.isdigit() else truth.capitalize()
    answers = [spelling if random.random() < 0.1 else truth for _ in range(10)]
    for position in random.sample(range(10), random.choice([0, 0, 0, 1, 2])):
        answers[position] = random.choice(others)
    return answers


def suits_changed_priors(question: SceneQuestion, split: str, random: Random) -> bool:
    """As in VQA-CP, a type of question has some answers mostly in train, and the rest elsewhere."""
    place = _answers_like(question.answer).index(question.answer)
    is_usual_in_train = (place + len(question.question_type) // 2) % 2 == 0
    return is_usual_in_train == (split == "train") or random.random() < SHARE_OF_UNUSUAL_KEPT


def _answers_like(answer: str) -> tuple[str, ...]:
    return next(group for group in ANSWER_GROUPS if answer in group)


def _presence(shapes: list[Shape], random: Random) -> Iterator[SceneQuestion]:
    present = [shape.name for shape in shapes]
    absent = [f"{c} {f}" for c in COLOURS for f in FORMS if f"{c} {f}" not in present]
    # As many of each, so that the question alone does not give the answer away.
    for names, answer in ((present, "yes"), (random.sample(absent, len(set(present))), "no")):
        for name in names:
            yield SceneQuestion("is there", with_article(name), answer)


def _counts(shapes: list[Shape], random: Random) -> Iterator[SceneQuestion]:
    yield SceneQuestion("how many", "shapes are there", str(len(shapes)))
    for form in FORMS:
        count = sum(shape.form == form for shape in shapes)
        yield SceneQuestion("how many", f"{form}s are there", str(count))
    for colour in (random.choice(shapes).colour, random.choice(COLOURS)):
        count = sum(shape.colour == colour for shape in shapes)
        yield SceneQuestion("how many", f"shapes are {colour}", str(count))


def _attributes(shapes: list[Shape], random: Random) -> Iterator[SceneQuestion]:
    for shape in shapes:
        if sum(other.form == shape.form for other in shapes) == 1:
            yield SceneQuestion("what color is the", shape.form, shape.colour)
        if sum(other.colour == shape.colour for other in shapes) == 1:
            yield SceneQuestion("what shape is the", f"{shape.colour} object", shape.form)


def _extremes(shapes: list[Shape], random: Random) -> Iterator[SceneQuestion]:
    for side, towards in TOWARDS.items():
        first, second, *_ = sorted(shapes, key=towards, reverse=True)
        if towards(first) - towards(second) >= CLEAR_GAP:
            yield SceneQuestion("what color is the", f"{side}most object", first.colour)
            yield SceneQuestion("what shape is the", f"{side}most object", first.form)


def _relations(shapes: list[Shape], random: Random) -> Iterator[SceneQuestion]:
    forms = [shape.form for shape in shapes]
    only_of_form = [shape for shape in shapes if forms.count(shape.form) == 1]
    for one, other in permutations(only_of_form, 2):
        for side, towards in TOWARDS.items():
            if abs(gap := towards(one) - towards(other)) >= CLEAR_GAP:
                rest = f"{one.form} {RELATIONS[side]} the {other.form}"
                yield SceneQuestion("is the", rest, "yes" if gap > 0 else "no")
