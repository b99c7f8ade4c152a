# The baseline of "VQA: Visual Question Answering" on VQA v1: VGG-16's 4,096 and an LSTM. The schedule is ours.
extends: vqa1
features:
  source: grid
  grid:
    network: vgg16.tv_in1k
    size: 224
    last_hidden: true
model:
  name: joint
  width: 1024
  fused_width: 1000
  dropout: 0.5
  classifier_dropout: 0.5
train:
  epochs: 30
  batch_size: 512
  loss: softmax
  learning_rate: 0.0003
  warmup_epochs: 0
  decay_after: [24]
