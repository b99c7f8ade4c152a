# RADA, the relation-aware dual attention model, on VQA v2.
extends: [vqa2, rada-recipe]
