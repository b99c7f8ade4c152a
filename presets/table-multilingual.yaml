# As table, for questions in any of about fifty languages.
extends: table
model:
  question_encoder: sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2
  question_image_size: null
