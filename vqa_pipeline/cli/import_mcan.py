"""vqa import-mcan"""

from collections.abc import Mapping, Sequence
from pathlib import Path

import torch
from torch import Tensor

from vqa_pipeline.datasets.vqa import read_split
from vqa_pipeline.errors import InputError
from vqa_pipeline.evaluation.controls import fingerprint_texts
from vqa_pipeline.features.layout import ExtractorId
from vqa_pipeline.inference.manifest import ModelManifest
from vqa_pipeline.inference.saved_model import SavedModel
from vqa_pipeline.io.files import replacing_folder, require_free
from vqa_pipeline.io.hashing import hash_file
from vqa_pipeline.io.resources import Input
from vqa_pipeline.models.build import build_network
from vqa_pipeline.models.mcan_weights import convert_weights, shape_of
from vqa_pipeline.models.nn.layers import Network
from vqa_pipeline.text.tokens import SPECIAL_WORDS, list_words, tokenise

MAX_TOKENS = 14


def import_checkpoint(
    checkpoint: Path,
    folder: Path,
    answer_file: Path,
    word_file: Path | None,
    question_files: Sequence[Path],
    features: str,
    heads: int,
) -> None:
    require_free(folder)
    if bool(word_file) == bool(question_files):
        raise InputError("a checkpoint holds no words, so give either --words or --questions")
    source = Input("CHECKPOINT", str(checkpoint))
    theirs = _read_state(source)
    network = _network(theirs, heads, source)
    answers = _vocabulary(Input("--answers", str(answer_file)))
    if word_file:
        words = _vocabulary(Input("--words", str(word_file)))
    else:
        words = _words_of(question_files, is_openvqa=any("adapter." in name for name in theirs))
    for kind, listed in (("words", words), ("answers", answers)):
        if len(listed) != (rows := getattr(network.sizes, kind)):
            raise InputError(f"{source} has {rows:,} {kind}, but {len(listed):,} were given")
    if tuple(words[:2]) != SPECIAL_WORDS:
        raise InputError(f"--words ({word_file}) must number PAD 0 and UNK 1, as MCAN does")

    manifest = ModelManifest(
        model=network.settings.as_read(),
        sizes=network.sizes,
        tokeniser="mcan",
        max_tokens=MAX_TOKENS,
        extractor=ExtractorId("files", 1, None, {"extractor": features}),
        train={"splits": []},
        knows_its_training=False,
        commonest_answer="yes" if "yes" in answers else answers[0],  # as in VQA v2
        provenance={"checkpoint_sha256": hash_file(source.file())},
        words=words,
        answers=answers,
    )
    with replacing_folder(folder.resolve()) as partial:
        SavedModel(manifest, network, fingerprint_texts([], [], {})).save(partial)


def _read_state(source: Input) -> Mapping[str, Tensor]:
    path = source.file()
    try:
        content = torch.load(path, "cpu", weights_only=True)
        state = content.get("state_dict", content)
        return {name: tensor.detach() for name, tensor in state.items()}
    except Exception as error:  # a damaged pickle can raise nearly anything
        raise InputError(
            f"{source} is not a torch checkpoint of plain tensors ({type(error).__name__})"
        ) from None


def _network(theirs: Mapping[str, Tensor], heads: int, source: Input) -> Network:
    if any("bbox_linear" in name for name in theirs):
        raise InputError(f"{source} was trained with USE_BBOX_FEAT, which has no equal here")
    try:
        weights = convert_weights(theirs)
        network = build_network(*shape_of(weights, heads))
        network.load_state_dict(weights)
    except KeyError as error:
        raise InputError(f"{source} is not an MCAN: it has no weights for {error}") from None
    except (ValueError, RuntimeError, TypeError) as error:
        raise InputError(
            f"{source} is not an MCAN of {heads} heads and 1 glimpse: {error}"
        ) from None
    if not all(tensor.isfinite().all() for tensor in weights.values()):
        raise InputError(f"{source} has weights that are not finite")
    return network


def _vocabulary(source: Input) -> list[str]:
    """A list of strings, a mapping from each to its number, or a list that begins with that."""
    content: dict[str, int] | list[str | dict[str, int | str]] = source.read_json(
        dict[str, int] | list[str | dict[str, int | str]]
    )
    if isinstance(content, list) and all(isinstance(item, str) for item in content):
        content = {str(item): number for number, item in enumerate(content)}
    numbers = content[0] if isinstance(content, list) else content
    if isinstance(numbers, str) or set(numbers.values()) != set(range(len(numbers))):
        raise InputError(f"{source} must give its strings the numbers from 0 on, each once")
    return sorted(numbers, key=numbers.__getitem__)


def _words_of(files: Sequence[Path], is_openvqa: bool) -> list[str]:
    """As those projects list them at every start, in order of first appearance."""
    tables = (read_split("train", Input("--questions", str(file)), None) for file in files)
    questions = (question for table in tables for question in table["question"].to_pylist())
    words = list_words((tokenise(question, "mcan") for question in questions), 1)
    return [*words[:2], *["CLS"] * is_openvqa, *words[2:]]
