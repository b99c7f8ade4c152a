# DAQUAR (Malinowski and Fritz, "A Multi-World Approach to Question Answering about Real-World Scenes based on Uncertain
# Input"), as qa.894.raw.train.txt, qa.894.raw.test.txt and images/ in inputs/daquar.
extends: table
dataset:
  format: daquar_single  # the questions with one answer word, as papers score it; daquar has all
  root: inputs/daquar
  train:
    questions: qa.894.raw.train.txt
  test:
    questions: qa.894.raw.test.txt
  columns:
    several_answers: set
