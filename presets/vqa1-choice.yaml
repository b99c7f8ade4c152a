# VQA v1's multiple-choice task: the answer is the best of a question's 18 candidates.
extends: vqa1
dataset:
  train:
    questions: Questions_Train_mscoco.zip/MultipleChoice_mscoco_train2014_questions.json
  val:
    questions: Questions_Val_mscoco.zip/MultipleChoice_mscoco_val2014_questions.json
