# Pretrained encoders and the training that suits them, for other presets to extend. See docs/encoders.md.
features:
  source: encoder
vocab:
  vectors: word2vec  # only for a model that does not read the question encoder
  width: 100
questions:
  max_tokens: 32
model:
  question_encoder: Salesforce/blip-vqa-base
  question_image_size: 224
  answer_embeddings: true
  standardise: true
  input_dropout: 0.3
  box_geometry: true
  question_slots: 8
  region_slots: 8
  width: 192
  heads: 4
  encoder_layers: 1
  decoder_layers: 1
  feed_forward_width: 384
  lstm_width: 192
  pool_width: 192
  fused_width: 512
train:
  epochs: 20
  loss: softmax
  label_smoothing: 0.1
  learning_rate: 0.0007
  schedule: cosine
  warmup_epochs: 1
  patience: 20
