# "Deep Modular Co-Attention Networks for Visual Question Answering" on VQA v2: the paper's ablation (a).
extends: vqa2
model:
  name: mcan
