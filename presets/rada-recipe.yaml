# RADA's regions, model and schedule, for the presets of its three data sets. docs/models.md says what its paper leaves open.
features:
  min_regions: 52
  max_regions: 52
model:
  name: rada
  classifier_dropout: 0.1
train:
  epochs: 75
  betas: [0.9, 0.999]
  weight_decay: 0.00001
  learning_rate: 0.0003  # the paper has 0.006
  decay_after: [60, 70]
