# VQA-RAD (Lau et al., "A dataset of clinically generated visual questions and answers about radiology
# images"), as trainset.json, testset.json and images/ in inputs/vqa-rad. Its splits share pictures on purpose.
extends: table-grid
dataset:
  root: inputs/vqa-rad
  train:
    questions: trainset.json
  test:
    questions: testset.json
  holdout: 0
features:
  grid:
    size: 448
    cells: 3
vocab:
  vectors: https://nlp.stanford.edu/data/glove.6B.zip
  width: 300
questions:
  max_tokens: 20
model:
  encoder_layers: 1
  decoder_layers: 1
  fused_width: 1024
train:
  learning_rate: 0.001
evaluate:
  split: test
