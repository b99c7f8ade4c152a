# Visual Genome's own questions, with a tenth of the pictures held out as val.
# The bottom-up detector was trained on most of these pictures' boxes and labels.
dataset:
  format: visual_genome
  root: https://homes.cs.washington.edu/~ranjay/visualgenome/data/dataset
  train:
    questions: question_answers.json.zip
    annotations: null
    images: [https://cs.stanford.edu/people/rak248/VG_100K_2/images.zip, https://cs.stanford.edu/people/rak248/VG_100K_2/images2.zip]
  val:
    questions: null
    annotations: null
    images: null
  test:
    questions: null
    images: null
answers:
  min_count: 20
