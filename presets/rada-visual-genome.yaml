# RADA on Visual Genome's questions, with about 10,000 of the 99,000 pictures that have any held out.
extends: [visual-genome, rada-recipe]
dataset:
  holdout: 0.1
