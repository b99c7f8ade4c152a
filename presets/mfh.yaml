# "Beyond Bilinear: Generalized Multimodal Factorized High-Order Pooling for Visual Question Answering" on VQA v2, by OpenVQA's recipe.
extends: vqa2
model:
  name: mfh
  lstm_width: 1024
  fused_width: 1000
train:
  loss: softmax
  betas: [0.9, 0.99]
  learning_rate: 0.0007
  decay: 0.25
