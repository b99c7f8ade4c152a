"""From VQA's JSON files and GloVe to word vectors, token ids and soft scores.

The sizes are a twentieth of VQA v2's 658,111 questions and of glove.6B's 400,000 words.
"""

import json
import tempfile
from pathlib import Path

import numpy as np

from benchmarks import plain_text
from benchmarks.timing import Row, compare
from benchmarks.workload import MAX_TOKENS, SIZES, generate_text, write_glove
from vqa_pipeline.datasets.vqa import read_split
from vqa_pipeline.io.resources import Input
from vqa_pipeline.text.answers import count_answers, soft_scores
from vqa_pipeline.text.tokens import encode, list_words, tokenise

QUESTIONS, GLOVE_WORDS, MIN_COUNT = 32_900, 20_000, 9


def text(rounds: int, precision: str) -> Row:
    from gensim.models import KeyedVectors

    from vqa_pipeline.text.vectors import read_vectors, vector_table

    with tempfile.TemporaryDirectory() as scratch:
        files = {name: Path(scratch, name) for name in ("questions", "annotations", "glove.txt")}
        for name, records in zip(files, generate_text(3, QUESTIONS), strict=False):
            files[name].write_text(json.dumps({name: records}))
        write_glove(files["glove.txt"], GLOVE_WORDS)
        question_file, annotation_file, glove = (Input(n, str(p)) for n, p in files.items())

        def ours(_: int) -> None:
            table = read_split("train", question_file, annotation_file)
            questions = table["question"].to_pylist()
            words = list_words([tokenise(question, "mcan") for question in questions], 1)
            vector_table(words, read_vectors(glove, words, SIZES.word_width))
            encode(questions, words, MAX_TOKENS, "mcan")
            counts = count_answers(table, literal=False)
            soft_scores(table, [answer for answer, n in counts.items() if n >= MIN_COUNT], False)

        def baseline(_: int) -> None:
            questions, annotations = (
                json.loads(files[name].read_text())[name] for name in ("questions", "annotations")
            )
            words = plain_text.list_words(questions)
            vectors = KeyedVectors.load_word2vec_format(files["glove.txt"], no_header=True)
            np.stack([vectors[word] for word in words if word in vectors])
            answers = plain_text.list_answers(annotations, MIN_COUNT)
            for question, annotation in zip(questions, annotations, strict=True):
                plain_text.encode(question, words)
                plain_text.score(annotation, answers)

        return compare("text", ours, baseline, rounds, f"s/{QUESTIONS:,} questions", "one CPU core")
