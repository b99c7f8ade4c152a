# Your own inputs/captions.csv and inputs/images/, with a schedule for a few thousand captions. See docs/captioning.md.
captions:
  root: inputs
  train:
    captions: captions.csv
    images: images
  val:
    captions: null
    images: null
  sample:
    val: null
    test: null
captioner:
  words:
    max_words: 32
  train:
    epochs: 10
    optimiser: adam
    learning_rate: 0.002
  evaluate:
    split: val
