# VQA-RAD (Lau et al., "A dataset of clinically generated visual questions and answers about radiology
# images"), as trainset.json, testset.json and images/ in inputs/vqa-rad. Its splits share pictures on purpose.
extends: table
dataset:
  root: inputs/vqa-rad
  train:
    questions: trainset.json
  test:
    questions: testset.json
  holdout: 0
train:
  epochs: 50
evaluate:
  split: test
