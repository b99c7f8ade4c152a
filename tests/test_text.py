import gzip
import json
from collections import Counter
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest
from gensim.models import KeyedVectors
from hypothesis import given
from hypothesis import strategies as st

from vqa_pipeline.console import InputError
from vqa_pipeline.inputs import Input
from vqa_pipeline.text.answers import count_answers, soft_scores
from vqa_pipeline.text.normalise import normalise
from vqa_pipeline.text.tokens import encode, list_words, tokenise
from vqa_pipeline.text.vectors import read_glove, train_word2vec, vector_table


def test_tokens_vocabulary_and_ids_are_those_of_mcan(reference):
    golden = json.loads((reference / "golden/mcan/tokenizer_cases.json").read_text())
    questions = [case["question"] for case in golden["cases"]]
    assert [tokenise(text) for text in questions] == [case["tokens"] for case in golden["cases"]]
    words = list_words(map(tokenise, questions[:10]), min_count=1)
    assert words == golden["vocabulary"]
    assert encode(questions, words, 14).tolist() == [case["ids"] for case in golden["cases"]]


def test_rare_words_are_unknown_and_long_questions_are_cut():
    words = list_words([["is", "it", "red"], ["is", "it"]], min_count=2)
    assert encode(["Is it red, is it?", "it"], words, 4).tolist() == [[2, 3, 1, 2], [3, 0, 0, 0]]


@given(st.text())
def test_tokens_are_stable_and_never_special(question):
    tokens = tokenise(question)
    assert tokenise(" ".join(tokens)) == tokens
    assert not {"", "PAD", "UNK"} & set(tokens)


@pytest.mark.parametrize(
    ("answer", "expected"),
    {
        "Yes!": "yes",
        "1,000-ish": "1000ish",
        "t-shirt": "t shirt",
        "x-ray - left": "xray left",
        "red,white": "red white",
        "3.5": "3.5",
        ".5": ".5",
        "5.": "5",
        "u.s.a.": "usa",
        "." * 34: "..",
        "10:30": "10:30",
        "dog's": "dog's",
        "im": "im",
        "The Two dogs": "2 dogs",
        "none": "0",
        "a": "",
        "dont": "don't",
        "yall'd've": "y'all'd've",
        "somebody'd": "somebodyd",
    }.items(),
)
def test_normalisation_has_the_official_quirks(answer, expected):
    assert normalise(answer) == expected


def test_soft_scores_for_ten_answers():
    answers = [["a dog"] * 2 + ["Dog"] + ["cat"] * 2 + ["two"] * 4 + ["cow"], ["yak"] * 10, []]
    ids, scores = soft_scores(pa.table({"answers": answers}), ["cow", "cat", "dog", "2", "hen"])
    assert ids.to_pylist() == [[0, 1, 2, 3], [], []]
    assert scores[0].as_py() == pytest.approx([0.3, 0.6, 0.9, 1])


@given(st.lists(st.lists(st.sampled_from("wxyz"), min_size=4, max_size=12), min_size=1))
def test_soft_scores_leave_each_person_out_in_turn(questions):
    ids, scores = soft_scores(pa.table({"answers": questions}), "xyz")
    for people, found, values in zip(questions, ids.to_pylist(), scores.to_pylist(), strict=True):
        others = [Counter(people[:n] + people[n + 1 :]) for n in range(len(people))]
        expected = {
            index: np.mean([min(1, votes[answer] / 3) for votes in others])
            for index, answer in enumerate("xyz")
            if answer in people
        }
        assert dict(zip(found, values, strict=True)) == pytest.approx(expected)


def test_answers_are_counted_after_normalising_in_order_of_appearance():
    table = pa.table({"main_answer": ["Two", "yes", "2", "the"], "answers": [["x"] * 10] * 4})
    assert list(count_answers(table).items()) == [("2", 2), ("yes", 1), ("", 1)]


def test_real_glove_vectors_equal_those_of_gensims_own_loader(reference):
    path = reference / "data/glove/glove.6B.300d.subset.txt.gz"
    expected = KeyedVectors.load_word2vec_format(path, no_header=True)
    words = ["PAD", *expected.index_to_key[::7]]
    table = vector_table(words, read_glove(Input("vectors", str(path)), words, 300))
    np.testing.assert_array_equal(table[1:], expected[words[1:]])
    assert not table[0].any()


@pytest.mark.parametrize(
    "content",
    [
        b"at 1 2\n2 3 4\n",
        b"\xef\xbb\xbfat 1 2\r\n\r\n2\t3\t4 \r\n\r\n",
        b"2 2\nat 1 2\n2 3 4",
        b"at name@domain.com 8 8\n. . . 7 7\nat 1 2\nat 9 9\n\xff 0 0\n2 3 4\n",
    ],
    ids=["clean", "windows", "word2vec header", "odd keys"],
)
def test_vector_files_as_they_come(content):
    Path("vectors.gz").write_bytes(gzip.compress(content))
    vectors = read_glove(Input("vectors", "vectors.gz"), ["at", "2", "."], 2)
    assert vector_table(["at", "2", "."], vectors).tolist() == [[1, 2], [3, 4], [0, 0]]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"the 1 2\ncat 1\n", "line 2, has 1 numbers, but vocab.width is 2"),
        (b"cat 1 2 3\n", "line 1, has 3 numbers, but vocab.width is 2"),
        (b"cat 1,5 2\n", "line 1, cannot be read"),
        (b"cat nan 2\n", "not finite"),
        (b"dog 1 2\n", "none of the questions' words"),
    ],
)
def test_bad_vector_files_are_named(content, message):
    Path("vectors.txt").write_bytes(content)
    with pytest.raises(InputError, match=f"vectors.txt.*{message}"):
        read_glove(Input("vectors", "vectors.txt"), ["cat"], 2)


def test_learned_vectors_keep_words_of_one_kind_apart():
    sentences = [["is", "it", colour] for colour in ("red", "green", "blue")] * 500
    assert train_word2vec(sentences, 16).similarity("red", "green") < 0.5
