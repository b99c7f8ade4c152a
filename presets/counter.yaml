# "Learning to Count Objects in Natural Images for Visual Question Answering" on VQA v2, by vqa-counting's recipe.
extends: vqa2
model:
  name: counter
  lstm_width: 1024
  dropout: 0.5
train:
  epochs: 100
  batch_size: 256
  loss: softmax
  betas: [0.9, 0.999]
  learning_rate: 0.0015
  warmup_epochs: 0
  decay_after: [10, 20, 30, 40, 50, 60, 70, 80, 90]
  decay: 0.786  # which halves the rate in 50,000 steps
