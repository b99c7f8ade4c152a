"""Scores as a person reads them."""

from typing import Any

from vqa_pipeline.errors import printable

CONTROLS = ("shuffled_images", "question_only", "prior")


def format_scores(summary: dict[str, Any]) -> str:
    rows = {"overall": summary["overall"]}
    rows |= {f"  {name}": score for name, score in summary["by_answer_type"].items()}
    rows |= {name: summary[name] for name in CONTROLS if name in summary}
    width = max(map(len, rows))
    title = f"{summary['metric']}, on the {summary['questions']:,} questions of {summary['split']}"
    lines = [title, *(f"  {name:<{width}}  {score:6.2f}" for name, score in rows.items())]
    if seen := summary.get("pictures_also_in_training"):
        lines.append(
            f"Not fully held out: the model was trained on {seen:,} of these pictures, and on "
            f"{summary['questions_also_in_training']:,} of these very questions."
        )
    if near := summary.get("near_copies_in_training"):
        lines.append(f"Of those pictures, {near:,} are near copies and not the very same file.")
    if "training_data" in summary:
        lines.append("The model came from another project, and may have been trained on these.")
    if parts := summary.get("seen_in_pretraining"):
        lines.append(
            f"Not fully held out: {parts} was trained on the collection that these pictures come "
            "from, and may have seen these very questions."
        )
    if epoch := summary.get("epoch_chosen_on_val"):
        lines.append(
            f"Training kept epoch {epoch} as the best on its val, which flatters a score there."
        )
    if skipped := summary.get("skipped_pictures"):
        lines.append(
            f"{skipped:,} unreadable pictures were skipped: {summary['skipped_questions']:,} of "
            f"these questions got the commonest answer, and "
            f"{summary['skipped_training_questions']:,} training questions were left out."
        )
    return "\n".join(map(printable, lines))
