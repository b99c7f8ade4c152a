"""BUTD, MFH, BAN and Counter as their peers compute them: padded, and in float32.

Each function takes the package's network for its weights alone, and for its counting module. They
are the tests' oracles and the benchmarks' baselines. B is the batch size, V regions and Q words.
"""

from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn import functional


class Padded(NamedTuple):
    token_ids: Tensor  # [B, Q]
    features: Tensor  # [B, V, F]
    boxes: Tensor  # [B, V, 4]
    is_region: Tensor


def butd(net: Any, batch: Padded) -> Tensor:
    v, a = batch.features, net.attention
    q = _at_last_word(net.rnn(net.embedding(batch.token_ids))[0], batch)
    if net.settings.butd.variant == "original":
        activation: Any = functional.relu
        joint = _apply(a.region, v).relu() * _apply(a.question, q).relu()[:, None]
        scores = _apply(a.score, _drop(net, joint))
    else:
        activation = functional.elu
        asked = _apply(a.question, q)[:, None].repeat(1, v.shape[1], 1)
        joint = _drop(net, torch.cat([_apply(a.region, v), asked], dim=2))
        scores = _apply(a.score, activation(_apply(a.joint, joint)))
    attended = _glimpses(scores, v, batch.is_region)
    joint = activation(_apply(net.project_words, q)) * activation(
        _apply(net.project_regions, attended)
    )
    return _classify(net, joint)


def mfh(net: Any, batch: Padded) -> Tensor:
    def mlp(layers: Any, x: Tensor) -> Tensor:
        return _apply(layers.output, _drop(net, _apply(layers.hidden, x).relu()))

    def mfb(
        block: Any, v: Tensor, q: Tensor, factor: Tensor | None = None
    ) -> tuple[Tensor, Tensor]:
        product = _apply(block.region, v) * _apply(block.question, q)[:, None]
        product = _drop(net, product if factor is None else product * factor)
        z = product.unflatten(2, (net.settings.mfh.factors, -1)).sum(2)
        return z.relu().sqrt() - (-z).relu().sqrt(), product

    x = _drop(net, net.rnn(_drop(net, net.embedding(batch.token_ids)))[0])
    q = _glimpses(mlp(net.pool_words, x), x, batch.token_ids != 0)
    v = _drop(net, batch.features)
    z = mfb(net.attention, v, q)[0] * batch.is_region[..., None]
    z = functional.normalize(z.flatten(1)).view_as(z)
    attended = _glimpses(mlp(net.pool_regions, z), v, batch.is_region)[:, None]
    first, product = mfb(net.first, attended, q)
    both = (first, mfb(net.second, attended, q, product)[0])
    return _apply(net.classifier, torch.cat([functional.normalize(z[:, 0]) for z in both], dim=1))


def ban(net: Any, batch: Padded) -> Tensor:
    def project(layer: Any, x: Tensor) -> Tensor:
        return _apply(layer, _drop(net, x)).relu()

    ids, v, a = batch.token_ids, batch.features, net.attention
    x = net.rnn(torch.cat([net.embedding.weight[ids], net.embedding.fixed[ids]], dim=2))[0]
    regions = functional.dropout(
        project(a.region, v), net.settings.classifier_dropout, net.training
    )
    p = a.gain * a.p / a.p.norm()
    logits = (
        torch.einsum("gk,bvk,bqk->bgvq", p, regions, project(a.word, x)) + a.bias[:, None, None]
    )
    is_pair = batch.is_region[:, None, :, None] & (ids != 0)[:, None, None]
    logits = logits.masked_fill(~is_pair, -torch.inf)
    maps = logits.flatten(2).softmax(2).view_as(logits)
    for n, glimpse in enumerate(net.glimpses):
        factors = project(glimpse.region, v), maps[:, n], project(glimpse.word, x)
        update = _apply(glimpse.output, _drop(net, torch.einsum("bvk,bvq,bqk->bk", *factors)))
        if net.counting:
            count = net.counting(logits[:, n].amax(2), batch.boxes, batch.is_region)
            update = update + _apply(glimpse.count, count).relu()
        x = x + update[:, None]
    return _classify(net, (x * (ids != 0)[..., None]).sum(1))


def counter(net: Any, batch: Padded) -> Tensor:
    def fuse(x: Tensor, y: Tensor) -> Tensor:
        return functional.relu(x + y) - (x - y) ** 2

    def dropped(layer: Any, x: Tensor) -> Tensor:
        return _apply(layer, _drop(net, x))

    q = _at_last_word(net.rnn(_drop(net, net.embedding(batch.token_ids)).tanh())[0], batch)
    v = batch.features / (batch.features.norm(dim=2, keepdim=True) + 1e-12)
    joint = fuse(dropped(net.attend_regions, v), dropped(net.attend_words, q)[:, None])
    scores = dropped(net.attention, joint)
    attended = _glimpses(scores, v, batch.is_region)
    x = fuse(dropped(net.project_regions, attended), dropped(net.project_words, q))
    count = net.counting(scores[..., 0], batch.boxes, batch.is_region)
    x = x + net.count_norm(_apply(net.project_count, count).relu())
    return dropped(net.classifier, net.fused_norm(x))


PLAIN = {plain.__name__: plain for plain in (butd, mfh, ban, counter)}


def _apply(layer: Any, x: Tensor) -> Tensor:
    weight = layer.weight
    if hasattr(layer, "gain"):
        weight = weight * (layer.gain / weight.norm())
    return functional.linear(x, weight, layer.bias)


def _drop(net: Any, x: Tensor) -> Tensor:
    return functional.dropout(x, net.settings.dropout, net.training)


def _at_last_word(states: Tensor, batch: Padded) -> Tensor:
    return states[torch.arange(len(states)), (batch.token_ids != 0).sum(1) - 1]


def _glimpses(scores: Tensor, x: Tensor, is_real: Tensor) -> Tensor:
    weights = scores.masked_fill(~is_real[..., None], -torch.inf).softmax(1)
    return torch.cat([(one * x).sum(1) for one in weights.split(1, dim=2)], dim=1)


def _classify(net: Any, x: Tensor) -> Tensor:
    hidden = _apply(net.hidden, x).relu()
    hidden = functional.dropout(hidden, net.settings.classifier_dropout, net.training)
    return _apply(net.classifier, hidden)
