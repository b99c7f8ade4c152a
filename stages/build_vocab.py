"""List the questions' words and give each a vector."""

from pathlib import Path

import pyarrow as pa
import safetensors.numpy

from vqa_pipeline.io.checksums import BLANK, signed
from vqa_pipeline.io.files import write_bytes
from vqa_pipeline.io.parquet import in_splits, read_table, write_table
from vqa_pipeline.io.progress import progress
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
    else:
        vectors = train_word2vec(sentences, settings.width)

    listed = pa.table({"word": words}, metadata={"tokeniser": settings.tokeniser})
    write_table(Path("data/vocab/words.parquet"), listed)
    weights = safetensors.numpy.save({"vectors": vector_table(words, vectors)}, {"checksum": BLANK})
    write_bytes(Path("data/vocab/vectors.safetensors"), signed(weights))
    print(coverage(sentences, words, vectors))


if __name__ == "__main__":
    run_stage("build_vocab", main)
