# Trains on train, val and Visual Genome, and writes the test-dev submission. It has MCAN's vocabularies.
extends: vqa2
dataset:
  extra:
    questions: https://homes.cs.washington.edu/~ranjay/visualgenome/data/dataset/question_answers.json.zip
    image_data: https://homes.cs.washington.edu/~ranjay/visualgenome/data/dataset/image_data.json.zip
vocab:
  splits: [train, val, test, extra, extra_val]
train:
  splits: [train, val, extra, extra_val]
evaluate:
  split: null
