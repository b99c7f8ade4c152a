# The same with BERT's token vectors into a GRU, as in "Component Analysis for Visual Question Answering Architectures".
extends: joint-vgg-lstm
model:
  lstm_width: 1024
  joint:
    question: gru
