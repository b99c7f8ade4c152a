import gzip
import json
import zipfile
from collections import Counter
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest
from gensim.downloader import DOWNLOAD_BASE_URL
from gensim.models import KeyedVectors
from hypothesis import given
from hypothesis import strategies as st

from vqa_pipeline.errors import InputError
from vqa_pipeline.io.resources import Input
from vqa_pipeline.text.answers import count_answers, is_literal, soft_scores
from vqa_pipeline.text.normalise import normalise
from vqa_pipeline.text.settings import VocabSettings
from vqa_pipeline.text.tokens import encode, list_words, tokenise
from vqa_pipeline.text.vectors import read_glove, read_vectors, train_word2vec, vector_table


def test_tokens_vocabulary_and_ids_are_those_of_mcan(reference):
    golden = json.loads((reference / "golden/mcan/tokenizer_cases.json").read_text())
    questions = [case["question"] for case in golden["cases"]]
    assert [tokenise(text, "mcan") for text in questions] == [
        case["tokens"] for case in golden["cases"]
    ]
    words = list_words((tokenise(text, "mcan") for text in questions[:10]), min_count=1)
    assert words == golden["vocabulary"]
    assert encode(questions, words, 14, "mcan").tolist() == [
        case["ids"] for case in golden["cases"]
    ]


def test_rare_words_are_unknown_and_long_questions_are_cut():
    words = list_words([["is", "it", "red"], ["is", "it"]], min_count=2)
    assert encode(["Is it red, is it?", "it"], words, 4, "mcan").tolist() == [
        [2, 3, 1, 2],
        [3, 0, 0, 0],
    ]


@given(st.text())
def test_tokens_are_stable_and_never_special(question):
    tokens = tokenise(question, "mcan")
    assert tokenise(" ".join(tokens), "mcan") == tokens
    assert not {"", "PAD", "UNK"} & {*tokens, *tokenise(question, "unicode")}


@pytest.mark.parametrize(
    ("question", "expected"),
    [
        ("¿Qué es el cafe\u0301?", "qué es el café"),
        ("What\u2019s the \u201cbrand\u201d\u2014now?", "whats the brand now"),
        ("Какого цвета «кот»?", "какого цвета кот"),
        ("ما لون القطة؟", "ما لون القطة"),
        ("यह क्या है।", "यह क्या है"),
        ("고양이는 무슨 색?", "고양이는 무슨 색"),
        ("这是CT吗\uff1f", "这 是 ct 吗"),
        ("สีแดง", "สี แ ด ง"),
    ],
)
def test_questions_in_any_script_keep_their_words(question, expected):
    assert tokenise(question, "unicode") == expected.split()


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
    ids, scores = soft_scores(
        pa.table({"answers": answers}), ["cow", "cat", "dog", "2", "hen"], False
    )
    assert ids.to_pylist() == [[0, 1, 2, 3], [], []]
    assert scores[0].as_py() == pytest.approx([0.3, 0.6, 0.9, 1])


@given(st.lists(st.lists(st.sampled_from("wxyz"), min_size=4, max_size=12), min_size=1))
def test_soft_scores_leave_each_person_out_in_turn(questions):
    ids, scores = soft_scores(pa.table({"answers": questions}), "xyz", False)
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
    assert list(count_answers(table, False).items()) == [("2", 2), ("yes", 1), ("", 1)]


def test_few_answers_are_matched_exactly_and_keep_their_marks():
    table = pa.table({"answers": [["C++"], ["-5", "Five."]], "main_answer": ["C++", "-5"]})
    assert is_literal(table)
    assert list(count_answers(table, True)) == ["c++", "-5"]
    ids, scores = soft_scores(table, ["c", "c++", "5", "-5", "five"], True)
    assert (ids.to_pylist(), scores.to_pylist()) == ([[1], [3, 4]], [[1], [1, 1]])


def test_vectors_by_gensim_name_in_a_zip_and_in_binary():
    def files(vectors, width=2):
        changes = {"vectors": vectors, "width": width, "tokeniser": "mcan"}
        return VocabSettings(splits=["train"], min_count=1, **changes).vector_files()

    (named,) = files("gensim:glove-twitter-25")
    assert named.whole == f"{DOWNLOAD_BASE_URL}/glove-twitter-25/glove-twitter-25.gz"

    with zipfile.ZipFile("glove.zip", "w") as archive:
        archive.writestr("glove.6B.2d.txt", "cat 1 2\n")
        archive.writestr("glove.6B.3d.txt", "cat 3 4 5\n")
    vectors = read_vectors(*files("glove.zip", 3), ["cat"], 3)
    assert vectors["cat"].tolist() == [3, 4, 5]
    with pytest.raises(InputError, match=r"it holds glove\.6B\.2d\.txt, glove"):
        read_vectors(*files("glove.zip", 4), ["cat"], 4)
    vectors.save_word2vec_format("vectors.bin.gz", binary=True)
    assert read_vectors(*files("vectors.bin.gz"), ["cat"], 3)["cat"].tolist() == [3, 4, 5]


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
