# MCAN-large on VQA v2, with OpenVQA's rate for train to val.
extends: mcan-small
model:
  width: 1024
  feed_forward_width: 4096
  lstm_width: 1024
  fused_width: 2048
train:
  learning_rate: 0.00007
