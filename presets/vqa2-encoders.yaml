# VQA v2 with pretrained encoders. BLIP-VQA was trained on its train and val, so only the test server's score is held out.
extends: [vqa2, encoders]
model:
  width: 512
  heads: 8
  encoder_layers: 2
  decoder_layers: 2
  feed_forward_width: 2048
  pool_width: 512
  fused_width: 1024
  input_dropout: 0.1
train:
  epochs: 8
  batch_size: 256
  loss: sigmoid
  label_smoothing: 0.0
  learning_rate: 0.0003
