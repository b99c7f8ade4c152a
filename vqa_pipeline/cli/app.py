"""The `vqa` command. Each subcommand imports what it needs, so that `--help` is quick."""

import json
import sys
from contextlib import redirect_stdout
from pathlib import Path
from typing import Annotated, Literal

import typer

from vqa_pipeline.errors import exit_on_error

app = typer.Typer(
    help="Tools around the pipeline. The pipeline itself runs with `dvc repro`.",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)

AsJson = Annotated[bool, typer.Option("--json", help="Print JSON.")]
Assignments = Annotated[
    list[str] | None,
    typer.Option("--set", "-S", metavar="KEY=VALUE", help="Change a parameter too."),
]
Model = Annotated[Path, typer.Option("--model", help="A model folder.")]
ExtractorName = Annotated[
    str | None,
    typer.Option(
        "--extractor",
        help="For a model of imported features: visual_genome, visual_genome_36 or a model folder.",
    ),
]
Code = Annotated[
    str | None,
    typer.Option("--code", metavar="FILE:CLASS", help="For a model of your own: the code to run."),
]
TRAINED = Path("data/model")


@app.command()
def init(
    folder: Annotated[Path, typer.Argument(metavar="DIR")],
    preset: Annotated[str, typer.Option(help="The parameters to start from.")] = "demo",
    assignments: Assignments = None,
    update: Annotated[
        bool,
        typer.Option("--update", help="Give a workspace this release's stages and parameters."),
    ] = False,
) -> None:
    """Make a DVC workspace that runs the installed package."""
    from vqa_pipeline.pipeline.scaffold import init_workspace, update_workspace

    if update:
        update_workspace(folder)
    else:
        init_workspace(folder, preset, assignments or ())


@app.command()
def doctor() -> None:
    """Check the environment, device, disk and inputs, and say what to do."""
    from vqa_pipeline.cli.doctor import examine

    examine()


@app.command()
def preset(
    name: Annotated[str, typer.Argument(help="Such as demo, table or vqa2.")],
    assignments: Assignments = None,
) -> None:
    """Replace params.yaml with a preset, and show what changes."""
    from vqa_pipeline.cli.preset import apply_preset

    apply_preset(name, assignments or ())


@app.command()
def ask(
    image: Path,
    questions: Annotated[list[str], typer.Argument(metavar="QUESTION...")],
    model: Model = TRAINED,
    extractor: ExtractorName = None,
    code: Code = None,
    description: Annotated[str, typer.Option(help="For RADA: what the picture shows.")] = "",
    top: Annotated[int, typer.Option(min=1, help="How many answers to list.")] = 5,
    attention: Annotated[
        Path | None, typer.Option(help="Save the picture with its attended regions here.")
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print a line of JSON each.")] = False,
) -> None:
    """Answer questions about a picture."""
    from vqa_pipeline.cli import ask as asking
    from vqa_pipeline.predict import Predictor

    files = asking.attention_files(attention, image, len(questions))
    with redirect_stdout(sys.stderr):
        predictor = Predictor(model, extractor, code)
    asking.ask(predictor, image, questions, description, top, files, as_json)


@app.command()
def caption(
    images: Annotated[list[Path], typer.Argument(metavar="IMAGE...")],
    model: Model = Path("data/captioning/model"),
    beam: Annotated[int | None, typer.Option(help="By default, captioner.beam.")] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print a line of JSON each.")] = False,
) -> None:
    """Caption pictures, with the model of `dvc repro captioning/dvc.yaml`."""
    from vqa_pipeline.captioning.captioner import Captioner
    from vqa_pipeline.cli.caption import print_captions

    print_captions(Captioner(model, beam), images, as_json)


@app.command()
def predict(
    table: Annotated[str, typer.Argument(help="With a column of pictures and one of questions.")],
    images: Annotated[str, typer.Argument(help="A folder or zip of pictures.")],
    out: Annotated[Path, typer.Argument(help="A new .csv, .json, .jsonl or .parquet file.")],
    model: Model = TRAINED,
    extractor: ExtractorName = None,
    code: Code = None,
    image_column: Annotated[str | None, typer.Option(help="If it has no usual name.")] = None,
    question_column: Annotated[str | None, typer.Option(help="If it has no usual name.")] = None,
) -> None:
    """Answer every question of a table."""
    from vqa_pipeline.cli.predict import Questions
    from vqa_pipeline.datasets.settings import Columns
    from vqa_pipeline.predict import Predictor

    named = {"image": image_column, "question": question_column}
    columns = Columns.model_validate(dict.fromkeys(Columns.model_fields) | named)
    Questions(table, images, out, columns).answer(Predictor(model, extractor, code))


@app.command()
def serve(
    model: Model = TRAINED,
    extractor: ExtractorName = None,
    code: Code = None,
    host: Annotated[str, typer.Option(help="Anyone who can reach it can use it.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=1, max=65535)] = 7860,
) -> None:
    """Serve a page on which to ask about pictures."""
    from vqa_pipeline.cli.serve import serve as serve_page

    serve_page(model, extractor, code, host, port)


@app.command()
def export(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="A new folder.")],
    model: Model = TRAINED,
    extractor: ExtractorName = None,
    code: Code = None,
) -> None:
    """Write the model with its extractor, as one folder that works anywhere."""
    from vqa_pipeline.cli.export import export_model

    export_model(model, folder, extractor, code)
    print(f"The model is in {folder}; name it with --model")


@app.command()
def import_mcan(
    checkpoint: Annotated[Path, typer.Argument(help="An epochN.pkl of mcan-vqa or OpenVQA.")],
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="A new folder.")],
    answers: Annotated[Path, typer.Option(help="That project's answer_dict.json.")],
    words: Annotated[Path | None, typer.Option(help="Its token_to_ix, as JSON.")] = None,
    questions: Annotated[
        list[Path] | None,
        typer.Option(help="Or else each file that it lists words from: train, val, test, VG."),
    ] = None,
    features: Annotated[
        str, typer.Option(help="The features.files.extractor of the features that it takes.")
    ] = "bottom-up",
    heads: Annotated[int, typer.Option(min=1, help="MULTI_HEAD, which no weight shows.")] = 8,
) -> None:
    """Make a model folder of a trained MCAN checkpoint."""
    from vqa_pipeline.cli.import_mcan import import_checkpoint

    import_checkpoint(checkpoint, folder, answers, words, questions or [], features, heads)
    print(f"The model is in {folder}; score it with `vqa evaluate {folder}`")


@app.command()
def compare(
    first: Annotated[str, typer.Argument(metavar="A", help="A git revision or an experiment.")],
    second: Annotated[str, typer.Argument(metavar="[B]", help="Another.")] = "workspace",
    page: Annotated[Path, typer.Option(help="The page to write.")] = Path("data/comparison.html"),
    as_json: AsJson = False,
) -> None:
    """Say whether two runs differ by more than noise, and show where they disagree."""
    from vqa_pipeline.cli.compare import compare as compare_runs

    compare_runs(first, second, page, as_json)


@app.command()
def ablate(
    seeds: Annotated[int, typer.Option(min=1, help="How many, from train.seed on.")] = 3,
    name: Annotated[str, typer.Option(help="What the experiments' names start with.")] = "ablation",
    as_json: AsJson = False,
) -> None:
    """Run the paper's table 1 as DVC experiments, and print its means and spread."""
    from vqa_pipeline.cli.ablate import ablate as run_table

    run_table(seeds, name, as_json)


@app.command()
def score(
    annotations: Annotated[Path, typer.Argument(help="An official annotation file.")],
    results: Annotated[Path, typer.Argument(help="A list of question_id and answer.")],
    rule: Annotated[
        Literal["2021", "2016"], typer.Option(help="The official rule's year.")
    ] = "2021",
    as_json: AsJson = False,
) -> None:
    """Score a result file with the official VQA accuracy."""
    from vqa_pipeline.datasets.vqa import read_results
    from vqa_pipeline.evaluation.accuracy import Scorer
    from vqa_pipeline.evaluation.printing import format_scores
    from vqa_pipeline.io.resources import Input
    from vqa_pipeline.text.answers import is_literal

    table, predictions = read_results(
        Input("ANNOTATIONS", str(annotations)), Input("RESULTS", str(results))
    )
    scorer = Scorer(table, int(rule), is_literal(table))
    accuracies = scorer.each(predictions)
    summary = scorer.summarise(accuracies, table["split"][0].as_py())
    summary["by_question_type"] = scorer.by("question_type", accuracies)
    print(json.dumps(summary, indent=2) if as_json else format_scores(summary))


@app.command()
def evaluate(
    model: Annotated[Path, typer.Argument(help="A model folder, such as a copy of data/model.")],
    split: Annotated[
        Literal["val", "test", "all"] | None, typer.Option(help="By default, evaluate.split.")
    ] = None,
    code: Code = None,
    as_json: AsJson = False,
) -> None:
    """Score a saved model on this workspace's data, without training."""
    from vqa_pipeline.cli.evaluate import score_saved_model
    from vqa_pipeline.evaluation.printing import format_scores

    with redirect_stdout(sys.stderr):
        summary = score_saved_model(model, split, code)
    print(json.dumps(summary, indent=2) if as_json else format_scores(summary))


@app.command()
def download(
    captions: Annotated[
        bool, typer.Option("--captions", help="For that pipeline instead.")
    ] = False,
) -> None:
    """Fetch everything that params.yaml needs, for a run on an offline machine."""
    from vqa_pipeline.cli.download import download_everything, download_for_captioning

    (download_for_captioning if captions else download_everything)()


@app.command()
def extract(
    images: Annotated[str, typer.Argument(help="A folder or zip of pictures.")],
    out: Annotated[Path, typer.Argument(help="The feature store to write.")],
    skip_unreadable: Annotated[
        bool, typer.Option("--skip-unreadable", help="Leave out what cannot be decoded.")
    ] = False,
    replace: Annotated[
        bool, typer.Option("--replace", help="Even if OUT holds features that would be lost.")
    ] = False,
) -> None:
    """Extract the features of any pictures, with this workspace's extractor."""
    from vqa_pipeline.cli.extract import extract_folder

    extract_folder(images, out, skip_unreadable, replace)


@app.command()
def export_features(
    store: Annotated[Path, typer.Argument(help="A feature store, such as data/features.")],
    out: Annotated[Path, typer.Argument(help="The TSV file, or the folder of .npz files.")],
    layout: Annotated[
        Literal["tsv", "lxmert-tsv", "mcan-npz", "milvlg-npz"], typer.Option("--format")
    ] = "tsv",
) -> None:
    """Write features in another project's format."""
    from vqa_pipeline.features import FeatureStore, exporting

    exporting.export_features(FeatureStore(store), out, layout)


@app.command()
def clean(
    damaged: Annotated[
        bool, typer.Option("--damaged", help="Delete only damaged outputs, of any stage.")
    ] = False,
    checkpoints: Annotated[
        bool, typer.Option("--checkpoints", help="Delete only those of unfinished trainings.")
    ] = False,
    yes: Annotated[bool, typer.Option("--yes", help="Do not ask.")] = False,
) -> None:
    """Delete all extracted features, to free disk space or to extract afresh."""
    from vqa_pipeline.cli.clean import checkpoint_files, damaged_files, describe, feature_files

    files = [*(damaged_files() if damaged else ()), *(checkpoint_files() if checkpoints else ())]
    files = list(dict.fromkeys(files)) if damaged or checkpoints else feature_files()
    print(describe(files) if files else "There is nothing to delete.")
    if files and (yes or typer.confirm("Delete these?", abort=True)):
        for path in files:
            path.unlink()
        print("Deleted. `dvc repro` makes what is needed again.")


def main() -> None:
    exit_on_error(app)
