"""Captions to words, as COCO's scorer makes them with Stanford's Penn Treebank tokeniser.

That is a Java program. These are its rules for the kind of text that captions are, so that words
and scores do not depend on having Java. Scripts without spaces are read a character at a time.
"""

import unicodedata

import regex

from vqa_pipeline.text.tokens import space_characters

_ABBREVIATIONS = (
    "mrs?|ms|drs?|prof|st|ste|mt|ft|jr|sr|ave|blvd|rd|inc|corp|co|ltd|bros|dept|etc|vs|gen|gov|sgt|"
    "capt|col|lt|rev|jan|feb|mar|apr|jun|jul|aug|sept?|oct|nov|dec|mon|tues?|wed|thu|thurs|fri|sq"
)
_CLITIC = r"(?:n't|'(?:s|re|ve|ll|d|m))(?!\p{L})"
_LETTERS = rf"(?:(?!{_CLITIC})[\p{{L}}\p{{M}}\p{{N}}])+"
_PART = rf"(?:[dol]'(?=\w\w))?{_LETTERS}"
_TOKEN = regex.compile(
    "|".join(
        [
            _CLITIC,
            r"can(?=not\b)|(?:gon|wan)(?=na\b)|got(?=ta\b)",
            r"'n'|'n\b|'em\b|'[2-9]0s\b|'\d\d(?=\s)|ma'am|y'(?=all)",
            r"\p{L}(?:\.\p{L})+\.(?!\p{L})(?:-\w+)*",  # t.v.
            rf"(?:{_ABBREVIATIONS}|[a-z])\.(?!\p{{L}})|no\.(?=\s?\d)",
            rf"\d*(?:[.,:]\d+)+(?:-{_LETTERS})*|[-+]\d+(?:[.,]\d+)*",
            rf"\p{{L}}\w*(?:[.!?](?=\p{{L}}){_LETTERS})+",  # a.com, or a stop with no space
            rf"{_PART}(?:[-_/]{_PART})*(?:\.(?=[,;:]))?",
            r"[#@]\p{L}\w*|[?!]+|_+|[^\s\p{C}]",
        ]
    )
)
_SPELLED = {"(": "-lrb-", ")": "-rrb-", "[": "-lsb-", "]": "-rsb-", "{": "-lcb-", "}": "-rcb-"}
BRACKETS = frozenset(_SPELLED.values())
_PLAIN_MARKS = str.maketrans("\u2018\u2019\u201c\u201d\u2013\u2014\u2026", "''\"\",,,")
_DROPPED = {*"'\"`.?!,:-;"}  # the scorer's list also has the brackets, but in the wrong case
_INITIALS = regex.compile(r"(?<=\b[A-Z]+)&(?=[A-Z])")  # AT&T is one word, and salt&pepper three


def treebank_words(caption: str) -> list[str]:
    if not caption.isascii():
        caption = space_characters(unicodedata.normalize("NFC", caption).translate(_PLAIN_MARKS))
    text = _INITIALS.sub("_amp_", caption).lower()
    tokens = (token.replace("_amp_", "&") for token in _TOKEN.findall(text))
    return [_SPELLED.get(token, token) for token in tokens if token not in _DROPPED]
