# Your own pictures and table, with pretrained encoders and a small model. See docs/own-data.md.
extends: encoders
dataset:
  format: table
  root: inputs
  train:
    questions: questions.csv
    annotations: null
    images: images
  val:
    questions: null
    annotations: null
    images: null
  test:
    questions: null
    images: null
answers:
  min_count: 1
