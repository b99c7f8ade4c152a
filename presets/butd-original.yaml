# The same model by bottom-up-attention-vqa's recipe: 36 regions, and a constant rate.
extends: butd
features:
  min_regions: 36
  max_regions: 36
model:
  butd:
    variant: original
train:
  epochs: 30
  clip: 0.25
  warmup_epochs: 0
  decay_after: []
