# "Bottom-Up and Top-Down Attention for Image Captioning and Visual Question Answering" on VQA v2, by OpenVQA's recipe.
extends: vqa2
model:
  name: butd
  width: 1024
  lstm_width: 1024
  fused_width: 2048
  dropout: 0.2
  classifier_dropout: 0.5
train:
  batch_size: 512
  optimiser: adamax
  betas: [0.9, 0.999]
  clip: 0.000488  # OpenVQA's 0.25 is for the sum over 512 questions
  learning_rate: 0.002
