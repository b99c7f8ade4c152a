# Your own pictures and table, with an ImageNet grid and learned word vectors: a small download, and a weaker model.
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
features:
  source: grid
  grid:
    size: 224
    cells: 4
vocab:
  vectors: word2vec
  width: 100
questions:
  max_tokens: 32
answers:
  min_count: 1
model:
  question_slots: 8
  region_slots: 8
  width: 256
  heads: 4
  encoder_layers: 2
  decoder_layers: 2
  feed_forward_width: 512
  lstm_width: 256
  pool_width: 256
  fused_width: 512
train:
  epochs: 30
  batch_size: 32
  learning_rate: 0.0005
  decay_after: [22, 27]
