# SLAKE's English questions (Liu et al., "SLAKE: A Semantically-Labeled Knowledge-Enhanced Dataset for Medical Visual
# Question Answering"), as train.json, validate.json, test.json and imgs/ in inputs/slake.
extends: table
dataset:
  format: slake
  root: inputs/slake
  train:
    questions: train.json
    images: imgs
  val:
    questions: validate.json
  test:
    questions: test.json
model:
  answer_embeddings: false  # a text tower knows little of scans
