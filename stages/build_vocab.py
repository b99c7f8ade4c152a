"""List the questions' words and give each a vector."""

from pathlib import Path

import pyarrow as pa
import safetensors.numpy

from vqa_pipeline.io.checksums import BLANK, signed
from vqa_pipeline.io.files import replacing_folder
from vqa_pipeline.io.parquet import in_splits, read_table, write_table
from vqa_pipeline.io.progress import progress
from vqa_pipeline.io.resources import check_stamp
from vqa_pipeline.pipeline.runner import run_stage
from vqa_pipeline.text.settings import VocabSettings
from vqa_pipeline.text.tokens import list_words, tokenise
from vqa_pipeline.text.vectors import coverage, read_vectors, train_word2vec, vector_table


def main() -> None:
    settings = VocabSettings.read()
    table = in_splits(
        read_table(Path("data/tables/questions.parquet")), settings.splits, "vocab.splits"
    )
    questions = progress(table["question"].to_pylist(), "Tokenising", "questions")
    sentences = [tokenise(question, settings.tokeniser) for question in questions]
    words = list_words(sentences, settings.min_count)

    if files := settings.vector_files():
        vectors = read_vectors(files[0], words, settings.width)
        check_stamp("vectors", files)
    else:
        vectors = train_word2vec(sentences, settings.width)

    with replacing_folder(Path("data/vocab")) as out:
        write_table(
            out / "words.parquet",
            pa.table({"word": words}, metadata={"tokeniser": settings.tokeniser}),
        )
        weights = safetensors.numpy.save(
            {"vectors": vector_table(words, vectors)}, {"checksum": BLANK}
        )
        (out / "vectors.safetensors").write_bytes(signed(weights))
    print(coverage(sentences, words, vectors))


if __name__ == "__main__":
    run_stage("build_vocab", main)
