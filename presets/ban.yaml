# "Bilinear Attention Networks" on VQA v2, by ban-vqa's recipe for train to val.
extends: vqa2
model:
  name: ban
  width: 1280
  fused_width: 2560
  dropout: 0.2
  classifier_dropout: 0.5
train:
  batch_size: 256
  optimiser: adamax
  betas: [0.9, 0.999]
  clip: 0.25
  learning_rate: 0.002
  decay: 0.25
