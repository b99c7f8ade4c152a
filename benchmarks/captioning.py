"""The captioner at the paper's size, with generated weights: a training step, and decoding."""

import copy
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import timm
import torch
from torch import Tensor

from benchmarks import plain_captioner
from benchmarks.timing import Row, compare
from benchmarks.workload import base_params, stored_pictures
from vqa_pipeline.captioning.beam import beam_search
from vqa_pipeline.captioning.examples import CaptionExamples, as_maps
from vqa_pipeline.captioning.mrnn import MultimodalRnn
from vqa_pipeline.captioning.picture_network import VggTop
from vqa_pipeline.captioning.settings import CaptionerSettings
from vqa_pipeline.captioning.training import caption_step
from vqa_pipeline.extractors.cells import cells_as_regions
from vqa_pipeline.extractors.vgg_stem import CACHED_LAYERS, VGG_SIZE
from vqa_pipeline.features.reader import FeatureStore
from vqa_pipeline.runtime.device import Hardware, choose_hardware

WORDS, PICTURES, CAPTIONS_EACH, RATE = 13_691, 20, 5, 0.01
SETTINGS = CaptionerSettings.read(base_params())


def train_captioner(rounds: int, precision: str) -> Row:
    """Both sides take 20 pictures with their 100 captions."""
    hardware, random = choose_hardware(precision), np.random.default_rng(0)
    ids = random.integers(2, WORDS, (PICTURES * CAPTIONS_EACH, SETTINGS.words.max_words + 1))
    ids[np.arange(ids.shape[1]) >= (7 + random.poisson(3.5, (len(ids), 1))).clip(max=16)] = 0
    with _set_up(hardware) as (vgg, network, pixels, store):
        plain = copy.deepcopy(network)
        step = caption_step(network, hardware, SETTINGS.train)
        step.rate.fill_(RATE)
        examples = CaptionExamples(store, np.arange(PICTURES), np.split(ids, PICTURES))
        optimiser = torch.optim.SGD(plain.parameters(), RATE, weight_decay=1e-5)
        captions = torch.from_numpy(ids).to(hardware.device)

        def ours(_: int) -> None:
            step(*examples.batch(np.arange(PICTURES), hardware.device))

        def baseline(_: int) -> None:
            optimiser.zero_grad()
            vectors = plain_captioner.picture_vectors(vgg, plain, pixels)
            plain_captioner.loss(
                plain, vectors.repeat_interleave(CAPTIONS_EACH, 0), captions
            ).backward()
            torch.nn.utils.clip_grad_norm_(plain.parameters(), 1)
            optimiser.step()

        return compare("train_captioner", ours, baseline, rounds, "s/step", hardware)


def decode_captions(rounds: int, _: str) -> Row:
    """Decoding is always in float32. With generated weights every caption has 16 words."""
    hardware, beam, most = choose_hardware("float32"), SETTINGS.beam, SETTINGS.words.max_words
    with _set_up(hardware) as (vgg, network, pixels, store), torch.no_grad():
        network.eval()

        def ours(_: int) -> None:
            maps = as_maps(list(store.values())).to(hardware.device)
            beam_search(network, network.see(maps), beam, most)

        def baseline(_: int) -> None:
            for picture in pixels.split(1):
                vector = plain_captioner.picture_vectors(vgg, network, picture)
                plain_captioner.search(network, vector, beam, most)

        return compare(
            "decode_captions", ours, baseline, rounds, f"s/{PICTURES} pictures", hardware
        )


@contextmanager
def _set_up(hardware: Hardware) -> Iterator[tuple[Any, MultimodalRnn, Tensor, FeatureStore]]:
    torch.manual_seed(0)
    vgg: Any = timm.create_model("vgg16").requires_grad_(False).eval().to(hardware.device)
    top = VggTop(vgg, cbam=True, dtype=hardware.dtype)
    network = MultimodalRnn(top, "gru", SETTINGS.layers, WORDS).to(hardware.device)
    pixels = torch.randn(PICTURES, 3, VGG_SIZE, VGG_SIZE, device=hardware.device)
    maps = vgg.features[:CACHED_LAYERS](pixels).split(1)
    with stored_pictures([cells_as_regions(one, (1, 1)) for one in maps]) as store:
        yield vgg, network, pixels, store
