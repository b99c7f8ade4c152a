# A competition's baseline, for your own table with one label for each question: ResNet-50 times RoBERTa, both frozen.
extends: table-grid
features:
  grid:
    last_hidden: true
model:
  name: joint
  width: 768
  fused_width: 1536
  text_encoder: FacebookAI/roberta-base
  joint:
    question: mean
train:
  loss: softmax
