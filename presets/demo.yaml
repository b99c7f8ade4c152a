# Drawn shapes, a narrow detector trained on them, and a small model. Minutes on a CPU, no download.
dataset:
  format: scenes
detector:
  source: train
  short_side: 128
  long_side: 192
  network:
    blocks: [1, 1, 1, 1]
    width: 8
    anchor_sizes: [20, 30, 44]
    pool_size: 6
  training:
    start: null
    steps: 1200
    batch_size: 8
    regions: 24
    learning_rate: 0.005
features:
  source: auto
  min_regions: 1
  max_regions: 10
  min_confidence: 0.5
  proposals: 24
  grid:
    network: resnet18.a1_in1k
    size: 160
    cells: 5
vocab:
  vectors: word2vec
  width: 32
model:
  question_slots: 4
  region_slots: 4
  box_geometry: true
  width: 64
  heads: 4
  encoder_layers: 2
  decoder_layers: 2
  feed_forward_width: 128
  lstm_width: 64
  pool_width: 64
  fused_width: 128
  dropout: 0.0
  text_encoder: learned
  rada:
    rank: 16
  mfh:
    factors: 2
  ban:
    glimpses: 2
train:
  epochs: 10
  batch_size: 128
  learning_rate: 0.002
  warmup_epochs: 1
  decay_after: [8, 9]
captions:
  format: scenes
  sample:
    val: null
    test: null
captioner:
  picture:
    network: scratch
  words:
    max_words: 24
  layers:
    first_embedding: 32
    second_embedding: 64
    recurrent: 128
    multimodal: 128
    dropout: 0.0
  train:
    epochs: 8
    optimiser: adam
    weight_decay: 0.0
    learning_rate: 0.005
    decay: 0.8
  evaluate:
    split: val
