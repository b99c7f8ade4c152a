from pathlib import Path

import pytest
from typer.testing import CliRunner

from tests.imports import PROJECT
from vqa_pipeline.cli.app import app
from vqa_pipeline.errors import InputError
from vqa_pipeline.params import PARAMS, leaves, read_yaml
from vqa_pipeline.pipeline.presets import (
    SECTIONS,
    check_params,
    compose,
    parse_assignment,
    write_params,
)
from vqa_pipeline.pipeline.scaffold import init_workspace, update_workspace

PRESETS = PROJECT / "presets"
BASE = (PRESETS / "base.yaml").read_text()


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (
            "  epochs: 13",
            "  Epochs: 13",
            r"train.Epochs is not a parameter \(did you mean train.epochs",
        ),
        ("  epochs: 13", "", "train.epochs is missing"),
        (
            "  epochs: 13",
            "  epochs: '13'",
            "train.epochs is '13', but it should be a valid integer",
        ),
        ("  epochs: 13", "  epochs: true", "train.epochs is True"),
        ("  epochs: 13", "  epochs: 0", "train.epochs is 0, but it should be greater than 0"),
        ("  epochs: 13", "  epochs: 13\n  epochs: 2", "duplicate key"),
        ("  epochs: 13", "\tepochs: 13", "not valid YAML"),
        ("dropout: 0.1", "dropout: 0,1", "model.dropout is '0,1'"),
        ("dropout: 0.1", "dropout: .nan", "model.dropout is nan"),
        ("name: cross_memory", "name: bann", "model.name: 'bann' is none of cross_memory, mcan"),
        ("fusion: product", "fusoin: sum", r"did you mean model.joint.fusion"),
        ("true\n    semantic: true", "false\n    semantic: false", "spatial and semantic are both"),
        ("recurrence: gru", "recurrence: lstm", "captioner.recurrence is 'lstm'"),
        ("levels: all", "levels: every", "it should be 'all' or 'last'"),
        ("heads: 8", "heads: 7", r"model: width \(512\) must be a multiple of heads"),
        ("min_regions: 10", "min_regions: 200", r"min_regions \(200\), max_regions \(100\)"),
        ("    cells: 7", "    cell: 7", r"did you mean features.grid.cells"),
        ("\nmodel:", "\nmodle:", r"modle is not a parameter \(did you mean model"),
        ("  seed: 0\n\nevaluate", "  seed: 0\n  extra: 1\n\nevaluate", "train.extra is not a"),
    ],
)
def test_a_bad_parameter_is_named(old, new, message):
    assert old in BASE
    PARAMS.write_text(BASE.replace(old, new))
    with pytest.raises(InputError, match=message):
        check_params(read_yaml(PARAMS))


def test_a_key_that_is_left_out_means_the_value_that_an_update_gives_it():
    init_workspace(Path(), "base", ())
    old = {s.section: without_optional_keys(s, read_yaml(PARAMS)[s.section]) for s in SECTIONS}
    write_params(PARAMS, old)
    update_workspace(Path())
    for settings in SECTIONS:
        updated = read_yaml(PARAMS)[settings.section]
        meant = updated | ({"options": None} if "options" in updated else {})
        assert settings.read(old).model_dump() == meant


def without_optional_keys(group, values):
    fields = {name: field for name, field in group.model_fields.items() if field.is_required()}
    return {
        name: without_optional_keys(field.annotation, values[name])
        if isinstance(values[name], dict)
        else values[name]
        for name, field in fields.items()
    }


def test_parameters_as_windows_and_people_write_them():
    text = BASE.replace("learning_rate: 0.0001", "learning_rate: 1e-4").replace("\n", "\r\n")
    PARAMS.write_bytes(text.encode("utf-8-sig"))
    assert read_yaml(PARAMS) == read_yaml(PRESETS / "base.yaml")


@pytest.mark.parametrize("name", [path.stem for path in sorted(PRESETS.glob("*.yaml"))])
def test_only_the_papers_presets_build_vocabularies_from_held_out_splits(name):
    params = compose(name)
    beyond_train = params["vocab"]["splits"] + params["answers"]["splits"] != ["train", "train"]
    is_published = (
        name == "paper" or "v2_Questions_Train" in params["dataset"]["train"]["questions"]
    )
    assert beyond_train == is_published


def test_vqa_preset_replaces_params_and_shows_the_changes():
    Path("presets").symlink_to(PRESETS)
    CliRunner().invoke(app, ["preset", "demo"])
    output = CliRunner().invoke(app, ["preset", "base", "-S", "train.seed=7"]).stdout
    assert "model.width: 64 -> 512" in output
    assert "train.seed: 0 -> 7" in output
    expected = dict(leaves(read_yaml(PRESETS / "base.yaml"))) | {"train.seed": 7}
    assert dict(leaves(read_yaml(PARAMS))) == expected

    before = PARAMS.read_text()
    for arguments in (["nothing"], ["demo", "-S", "train.sed=1"], ["demo", "-S", "train.seed=x"]):
        assert isinstance(CliRunner().invoke(app, ["preset", *arguments]).exception, InputError)
    assert PARAMS.read_text() == before


@pytest.mark.parametrize(
    "text", ["#", "|", ",", ">", "-", ":", "*", "&x", "a #b", "a: b", " ", "\t"]
)
def test_a_value_that_yaml_would_misread_stays_text(text):
    params = compose("table", [f"dataset.columns.answer_separator={text}"])
    write_params(PARAMS, params)
    assert read_yaml(PARAMS)["dataset"]["columns"]["answer_separator"] == text


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("null", None),
        ("", None),
        ("1e-4", 1e-4),
        ("-3", -3),
        ("True", True),
        ("[a, 1]", ["a", 1]),
        ("'#'", "#"),
    ],
)
def test_other_values_are_yaml(text, value):
    assert parse_assignment(f"key={text}") == ("key", value)


def test_a_bare_hash_in_params_is_not_taken_for_null():
    PARAMS.write_text(BASE.replace("answer_separator: null", "answer_separator: #"))
    with pytest.raises(InputError, match="write answer_separator: '#'"):
        read_yaml(PARAMS)
