# The demo's pictures, with questions whose usual answers in train are rare in val, as in VQA-CP.
extends: demo
dataset:
  scenes:
    changed_priors: true
