"""A parameter that the chosen model ignores is neither recorded nor taken for an experiment."""

from dataclasses import replace
from pathlib import Path

import pytest
import torch

from benchmarks.workload import SIZES
from tests.imports import PROJECT
from tests.test_baselines import VARIANTS, batch_of, network_of, sorted_work
from tests.workspaces import TINY, Workspace
from vqa_pipeline.cli.preset import apply_preset
from vqa_pipeline.errors import InputError
from vqa_pipeline.models.build import build_network
from vqa_pipeline.models.settings import ModelSettings, keyed
from vqa_pipeline.params import PARAMS, read_yaml
from vqa_pipeline.pipeline.idle_changes import refuse_idle_changes
from vqa_pipeline.pipeline.presets import assign, write_params

OF_FROZEN_WORK = ("question_image_size", "answer_embeddings")  # see test_pretrained_pipeline.py
OTHER_CHOICE = {
    "question_encoder": (None, "any"),
    "levels": ("all", "last"),
    "joint.inputs": ("both", "question"),
    "joint.question": ("lstm", "gru"),
    "joint.fusion": ("product", "sum"),
    "butd.variant": ("openvqa", "original"),
}
OF_THE_TEXT = ("text_encoder", "descriptions", "rada.description_tokens")


def logits_with(settings, work):
    torch.manual_seed(0)
    sizes = replace(SIZES, answers=5, text_width=6 * bool(settings.pretrained_encoder))
    sizes = replace(sizes, state_width=6 * bool(settings.encodes_questions_with))
    network = build_network(settings, replace(sizes, words=9, description_words=9)).train()
    for name, buffer in network.named_buffers():
        buffer += name.endswith(".scale")  # as if fitted
    return network(batch_of(network, work))


@pytest.mark.parametrize("variant", VARIANTS)
def test_a_model_reads_exactly_the_parameters_that_change_it(variant):
    settings, work = network_of(f"{variant} text_encoder=any").settings, sorted_work(0, 3)
    work.token_ids[:] %= 9
    before, compared = logits_with(settings, work), 0
    assert torch.equal(logits_with(ModelSettings.from_read(settings.as_read()), work), before)
    for key, value in keyed(settings.model_dump()).items():
        if key in ("name", "options", *OF_FROZEN_WORK, *OF_THE_TEXT):
            assert key not in OF_THE_TEXT or not settings.reads(key) or settings.text
            continue
        if key in OTHER_CHOICE:
            other = next(choice for choice in OTHER_CHOICE[key] if choice != value)
        else:
            other = not value if isinstance(value, bool) else 2 * value or type(value)(0.5) or 1
        assign(changed := settings.model_dump(), key, other)
        if not any(changed["rada"][k] for k in ("spatial", "semantic")) or not any(
            changed["rada"][k] for k in ("entities", "relations")
        ):
            continue
        after = logits_with(ModelSettings(**changed), work)
        assert torch.equal(after, before) != settings.reads(key), key
        compared += 1
    assert compared > 20


def test_going_from_one_preset_to_another_is_never_refused():
    Path("presets").symlink_to(PROJECT / "presets")
    apply_preset("demo", ())
    for name in sorted(path.stem for path in Path("presets").iterdir()):
        trained = {"params": {"params.yaml": {"model": read_yaml(PARAMS)["model"]}}}
        write_params(Path("dvc.lock"), {"stages": {"train": trained}})
        apply_preset(name, ())
        refuse_idle_changes(params := read_yaml(PARAMS))
        params["model"]["options"] = {"new": 1}
        with pytest.raises(InputError, match=r"model\.options is now"):
            refuse_idle_changes(params)


def test_an_ignored_parameter_is_no_experiment_and_is_not_recorded(tmp_path):
    changes = TINY | {"features.source": "none"}
    workspace = Workspace.create(tmp_path / "demo", "demo", changes)
    workspace.repro()
    workspace.commit()
    before, roberta = workspace.outputs(), "FacebookAI/roberta-base"
    message = f"model.text_encoder is now {roberta}, but cross_memory does not read it"
    experiment = ("dvc", "exp", "run", "--temp", "-S", f"model.text_encoder={roberta}")
    assert message in workspace.error(*experiment, "-S", "train.seed=1")
    assert "ban does not read" in workspace.error(*experiment, "-S", "model.name=ban")
    workspace.set({"model.text_encoder": roberta})
    assert message in workspace.error()
    assert message in workspace.run("vqa", "doctor", fails=True).stdout

    workspace.commit()
    assert workspace.repro().stages == {"train"}
    assert workspace.outputs()["data/model/model.json"] == before["data/model/model.json"]
    assert "text_encoder" not in workspace.json("data/model/model.json")["model"]
    assert "text_encoder" not in workspace.run("vqa", "compare", "HEAD~").stdout
