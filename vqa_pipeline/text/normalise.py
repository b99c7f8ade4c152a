"""The answer normalisation of the official VQA evaluation, quirks included."""

import re
import unicodedata
from decimal import Decimal

_MARKS = ';/[]"{}()=+\\_-><@`,?!'
_COMMA_IN_NUMBER = re.compile(r"[0-9],[0-9]")
_FULL_STOP = re.compile(r"\.(?![0-9])")
_MOST_FULL_STOPS = 32  # the official code passes a flag of this value where a count belongs

# As programs write a number. With a needless 0 in front it is a code, such as 007.
_DECIMAL = re.compile(r"-?(?=\.?[0-9])(0|[1-9][0-9]*)?(\.[0-9]+)?(e[-+][0-9]{1,2})?")

_NUMBERS = "zero one two three four five six seven eight nine ten"
_DIGITS = {"none": "0"} | {word: str(value) for value, word in enumerate(_NUMBERS.split())}
_ARTICLES = ("a", "an", "the")

# The official table also lists I'm, I've and I'd've, which no lower-cased word can match.
_CONTRACTED = """
    ain't aren't can't could've couldn't didn't doesn't don't hadn't hasn't haven't he'd he's how'd
    how'll how's isn't it'd it'll ma'am mightn't might've mustn't must've needn't not've o'clock
    oughtn't shan't should've shouldn't somebody'll somebody's someone'd someone'll someone's
    something'd something'll that's there'd there're there's they'd they'll they're they've 'twas
    wasn't we've weren't what'll what're what's what've when's where'd where's where've who'd who'll
    who's who've why'll why're why's won't would've wouldn't y'all you'd you'll you're you've
    couldn't've hadn't've he'd've it'd've mightn't've 'ow's'at she'd've shouldn't've somebody'd've
    someone'd've something'd've there'd've they'd've we'd've who'd've wouldn't've y'all'll
    y'all'd've you'd've
"""
_CONTRACTIONS = {
    word[:position] + word[position + 1 :]: word
    for word in _CONTRACTED.split()
    for position, letter in enumerate(word)
    if letter == "'"
} | {"somebody'd": "somebodyd"}  # backwards in the official table


def fold(answer: str) -> str:
    """For exact match: ignores case, spacing, a last full stop, and how a number is written."""
    text = " ".join(unicodedata.normalize("NFC", answer).lower().removesuffix(".").split())
    if not _DECIMAL.fullmatch(text):
        return text
    digits = f"{Decimal(text) or Decimal(0):f}"
    return digits.rstrip("0").removesuffix(".") if "." in digits else digits


def fold_set(answer: str) -> str:
    """For an answer such as `red, black`, whose members may come in any order."""
    return ", ".join(sorted(set(map(fold, answer.split(", ")))))


def trim(answer: str) -> str:
    return answer.replace("\n", " ").replace("\t", " ").strip()


def strip_punctuation(answer: str) -> str:
    delete_all = _COMMA_IN_NUMBER.search(answer)
    result = answer
    for mark in _MARKS:
        if mark in answer:
            delete = delete_all or f"{mark} " in answer or f" {mark}" in answer
            result = result.replace(mark, "" if delete else " ")
    return _FULL_STOP.sub("", result, count=_MOST_FULL_STOPS)


def normalise(answer: str) -> str:
    """Lower case, with no punctuation or articles, digits for numbers, and apostrophes restored."""
    words = (_DIGITS.get(word, word) for word in strip_punctuation(answer).lower().split())
    return " ".join(_CONTRACTIONS.get(word, word) for word in words if word not in _ARTICLES)
