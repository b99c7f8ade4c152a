"""A question's states are what transformers gives, whatever else is asked with it."""

import numpy as np
import pytest
import torch
import transformers

from tests.test_vision_encoders import BLIP, picture, pixels_of
from tests.tiny_models import tiny_blip, tiny_siglip
from vqa_pipeline.batching import encodings
from vqa_pipeline.batching.question_encoder import ImageTokens, question_encoder
from vqa_pipeline.errors import InputError
from vqa_pipeline.extractors.encoder import TokenExtractor
from vqa_pipeline.features.cache import FeatureCache
from vqa_pipeline.io.hub import Pretrained
from vqa_pipeline.runtime.device import choose_hardware

MINILM = "sentence-transformers/all-MiniLM-L6-v2"
QUESTIONS = ["What is on the desk?", "How many chairs are there in the room?", "Is it red"]


def encoder_of(name):
    return question_encoder(Pretrained.named("model.question_encoder", str(name)))


def all_of(states):
    return states.of(np.arange(len(states.numbers)))


def random_work(seed, count):
    random = np.random.default_rng(seed)
    tokens = dict(zip("abcdefg", random.normal(size=(7, 17, 16)).astype("f2"), strict=True))
    questions = [
        " ".join(random.choice(["ab", "c", "def"], n)) for n in random.integers(1, 30, count)
    ]
    return questions, ImageTokens(random.choice(list(tokens), count).tolist(), tokens.get)


@torch.no_grad()
def test_blips_states_from_pictures_are_those_of_transformers():
    encoder, pictures = encoder_of(BLIP), {"a": picture(0), "b": picture(1)}
    tower = TokenExtractor(encoder.model, None, choose_hardware("float32"))
    tokens = {key: tower(one).features for key, one in pictures.items()}
    found = all_of(encoder.states(QUESTIONS, 32, ImageTokens(list("bab"), tokens.get), keep=True))

    network = transformers.BlipForQuestionAnswering.from_pretrained(BLIP)
    tokeniser = transformers.AutoTokenizer.from_pretrained(BLIP)
    seen = {key: network.vision_model(pixels_of(BLIP, one))[0] for key, one in pictures.items()}
    for states, question, key in zip(found, QUESTIONS, "bab", strict=True):
        ids = tokeniser(question, return_tensors="pt")["input_ids"]
        expected = network.text_encoder(ids, encoder_hidden_states=seen[key])[0][0]
        np.testing.assert_allclose(states, expected, atol=1e-3, rtol=1e-3)  # float16's rounding


@torch.no_grad()
def test_a_text_encoders_states_are_those_of_transformers():
    found = all_of(encoder_of(MINILM).states(QUESTIONS, 5, None, keep=True))
    tokeniser = transformers.AutoTokenizer.from_pretrained(MINILM)
    given = tokeniser("How many chairs are there", return_tensors="pt")
    expected = transformers.AutoModel.from_pretrained(MINILM)(**given)[0][0]
    np.testing.assert_allclose(found[1], expected, atol=1e-3, rtol=1e-3)


@torch.no_grad()
@pytest.mark.parametrize("sees", [True, False])
def test_questions_that_share_batches_and_pictures_get_their_own_states(sees):
    encoder, (questions, tokens) = encoder_of(tiny_blip("blip")), random_work(0, 90)
    network = transformers.BlipForQuestionAnswering.from_pretrained("blip").text_encoder
    found = all_of(encoder.states(questions, 32, tokens if sees else None, keep=False))
    for states, question, key in zip(found, questions, tokens.keys, strict=True):
        ids = encoder.tokeniser(question, return_tensors="pt")["input_ids"]
        seen = torch.from_numpy(tokens.read(key)).float()[None] if sees else None
        expected = network(ids, encoder_hidden_states=seen)[0][0]
        np.testing.assert_allclose(states, expected, atol=1e-3, rtol=1e-3)


def test_encoding_says_its_size_first_and_continues_after_an_interruption(monkeypatch, capsys):
    encoder, (questions, tokens) = encoder_of(tiny_blip("blip")), random_work(1, 60)
    expected = all_of(encoder.states(questions, 32, tokens, keep=False))
    added, add = [], FeatureCache.add

    def add_some(cache, key, record):
        if len(added) == 25:
            raise KeyboardInterrupt
        added.append(add(cache, key, record))

    monkeypatch.setattr(encodings, "GROUP", 10)
    monkeypatch.setattr(encoder, "width", 100_000)
    with monkeypatch.context() as patch:
        patch.setattr(FeatureCache, "add", add_some)
        with pytest.raises(KeyboardInterrupt):
            encoder.states(questions, 32, tokens, keep=True)
    distinct = dict(zip(zip(tokens.keys, questions, strict=True), map(len, expected), strict=True))
    assert f"which takes {sum(distinct.values()) / 5:,.1f} MB" in capsys.readouterr().out
    found = all_of(encoder.states(questions, 32, tokens, keep=True))
    assert f"Encoding {len(distinct) - 25} of {len(distinct)}" in capsys.readouterr().out
    np.testing.assert_allclose(np.concatenate(found), np.concatenate(expected), atol=4e-3)


def test_words_gather_their_tokens():
    words = encoder_of(tiny_blip("blip")).words("Is  it red? no", 3)
    places = [(word.text, word.places.start, word.places.stop) for word in words]
    assert places == [("Is", 1, 3), ("it", 3, 5), ("red", 5, 8), ("?", 8, 9)]
    assert [word.text for word in words if not word.is_known] == ["?"]


def test_questions_in_a_language_that_it_cannot_read_are_refused():
    encoder_of(BLIP).require_readable([*QUESTIONS * 5, "有几个形状"])
    with pytest.raises(InputError, match=r"does not know \d+% .* table-multilingual"):
        encoder_of(BLIP).require_readable(["这张图片是什么颜色的", "有几个形状"])


def test_states_are_checked_again_when_the_pictures_tokens_may_have_changed(monkeypatch):
    encoder, (questions, tokens) = encoder_of(tiny_blip("blip")), random_work(2, 5)
    encoder.states(questions, 32, tokens, keep=True)
    monkeypatch.setattr(encodings, "version", lambda library: "upgraded")
    other = ImageTokens(tokens.keys, lambda key: -tokens.read(key))
    kept, fresh = (all_of(encoder.states(questions, 32, other, keep)) for keep in (True, False))
    np.testing.assert_array_equal(np.concatenate(kept), np.concatenate(fresh))


def test_a_vision_encoder_is_no_question_encoder():
    with pytest.raises(InputError, match=r"model\.question_encoder .* not an encoder of BERT's"):
        encoder_of(tiny_siglip("siglip")).states(QUESTIONS, 9, None, keep=False)
