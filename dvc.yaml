# Each stage lists the source files that it imports, so an edit re-runs only what it can affect.
# tests/test_architecture.py keeps those lists true. Users' files are never dependencies: the two
# stages that always run stamp them by content. With model.descriptions: captions, `train` depends
# on an output of captioning/dvc.yaml, and so `dvc repro` runs that pipeline too.
stages:
  sources:
    cmd: python -m stages.sources
    always_changed: true
    outs:
      - data/sources

  prepare:
    cmd: python -m stages.prepare
    params:
      - dataset
      - detector.boxes
    deps:
      - data/sources/questions.json
      - data/sources/copies.json
      - data/sources/boxes.json
      - data/sources/detector_source.json
      - stages/prepare.py
      - stages/running.py
      - vqa_pipeline/checksums.py
      - vqa_pipeline/console.py
      - vqa_pipeline/datasets/answer_cells.py
      - vqa_pipeline/datasets/caption_files.py
      - vqa_pipeline/datasets/coco_boxes.py
      - vqa_pipeline/datasets/holdout.py
      - vqa_pipeline/datasets/own_table.py
      - vqa_pipeline/datasets/picture_files.py
      - vqa_pipeline/datasets/picture_names.py
      - vqa_pipeline/datasets/reading.py
      - vqa_pipeline/datasets/scene_files.py
      - vqa_pipeline/datasets/scene_questions.py
      - vqa_pipeline/datasets/scenes.py
      - vqa_pipeline/datasets/schema.py
      - vqa_pipeline/datasets/settings.py
      - vqa_pipeline/datasets/split_column.py
      - vqa_pipeline/datasets/table_cells.py
      - vqa_pipeline/datasets/table_files.py
      - vqa_pipeline/datasets/visual_genome.py
      - vqa_pipeline/datasets/vizwiz.py
      - vqa_pipeline/datasets/vqa_json.py
      - vqa_pipeline/downloads.py
      - vqa_pipeline/files.py
      - vqa_pipeline/hashes.py
      - vqa_pipeline/inputs.py
      - vqa_pipeline/installed.py
      - vqa_pipeline/limits.py
      - vqa_pipeline/params.py
      - vqa_pipeline/ranks.py
      - vqa_pipeline/tables.py
      - vqa_pipeline/text/normalise.py
      - vqa_pipeline/vision/detector/settings.py
      - vqa_pipeline/workspace.py
    outs:
      - data/tables
      - data/scenes
      - data/descriptions/labels
      - data/descriptions/file

  build_vocab:
    cmd: python -m stages.build_vocab
    params:
      - vocab
    deps:
      - data/sources/vectors.json
      - data/tables/questions.parquet
      - stages/build_vocab.py
      - stages/running.py
      - vqa_pipeline/checksums.py
      - vqa_pipeline/console.py
      - vqa_pipeline/downloads.py
      - vqa_pipeline/files.py
      - vqa_pipeline/hashes.py
      - vqa_pipeline/inputs.py
      - vqa_pipeline/installed.py
      - vqa_pipeline/limits.py
      - vqa_pipeline/params.py
      - vqa_pipeline/ranks.py
      - vqa_pipeline/tables.py
      - vqa_pipeline/text/settings.py
      - vqa_pipeline/text/tokens.py
      - vqa_pipeline/text/vectors.py
      - vqa_pipeline/workspace.py
    outs:
      - data/vocab

  encode_questions:
    cmd: python -m stages.encode_questions
    params:
      - questions
    deps:
      - data/tables/questions.parquet
      - data/vocab/words.parquet
      - stages/encode_questions.py
      - stages/running.py
      - vqa_pipeline/checksums.py
      - vqa_pipeline/console.py
      - vqa_pipeline/downloads.py
      - vqa_pipeline/files.py
      - vqa_pipeline/hashes.py
      - vqa_pipeline/inputs.py
      - vqa_pipeline/installed.py
      - vqa_pipeline/limits.py
      - vqa_pipeline/params.py
      - vqa_pipeline/ranks.py
      - vqa_pipeline/tables.py
      - vqa_pipeline/text/settings.py
      - vqa_pipeline/text/tokens.py
      - vqa_pipeline/workspace.py
    outs:
      - data/encoded_questions.parquet

  build_answers:
    cmd: python -m stages.build_answers
    params:
      - answers
      - train.splits
      - evaluate.split
    deps:
      - data/tables/answers.parquet
      - stages/build_answers.py
      - stages/running.py
      - vqa_pipeline/checksums.py
      - vqa_pipeline/console.py
      - vqa_pipeline/downloads.py
      - vqa_pipeline/files.py
      - vqa_pipeline/hashes.py
      - vqa_pipeline/inputs.py
      - vqa_pipeline/installed.py
      - vqa_pipeline/limits.py
      - vqa_pipeline/params.py
      - vqa_pipeline/ranks.py
      - vqa_pipeline/tables.py
      - vqa_pipeline/text/answers.py
      - vqa_pipeline/text/normalise.py
      - vqa_pipeline/text/settings.py
      - vqa_pipeline/workspace.py
    outs:
      - data/answers

  images:
    cmd: python -m stages.images
    always_changed: true
    deps:
      - data/sources/feature_source.json
      - data/tables/pictures.parquet
      - data/tables/boxes.parquet
      - data/tables/questions.parquet
    outs:
      - data/images
      - data/to_describe/captions.parquet

  detector:
    cmd: python -m stages.detector
    params:
      - detector.short_side
      - detector.long_side
      - detector.network
      - detector.training
    deps:
      - data/sources/detector_source.json
      - data/sources/checkpoint.json
      - data/images/boxed.parquet
      - stages/detector.py
      - stages/running.py
      - vqa_pipeline/checkpoints.py
      - vqa_pipeline/checksums.py
      - vqa_pipeline/console.py
      - vqa_pipeline/datasets/picture_files.py
      - vqa_pipeline/datasets/picture_list.py
      - vqa_pipeline/datasets/picture_names.py
      - vqa_pipeline/datasets/settings.py
      - vqa_pipeline/downloads.py
      - vqa_pipeline/features/layout.py
      - vqa_pipeline/features/settings.py
      - vqa_pipeline/files.py
      - vqa_pipeline/hardware.py
      - vqa_pipeline/hashes.py
      - vqa_pipeline/hub.py
      - vqa_pipeline/inputs.py
      - vqa_pipeline/installed.py
      - vqa_pipeline/limits.py
      - vqa_pipeline/params.py
      - vqa_pipeline/plain_pickles.py
      - vqa_pipeline/ranks.py
      - vqa_pipeline/tables.py
      - vqa_pipeline/vision/detector/network.py
      - vqa_pipeline/vision/detector/pooling.py
      - vqa_pipeline/vision/detector/published.py
      - vqa_pipeline/vision/detector/settings.py
      - vqa_pipeline/vision/detector/start.py
      - vqa_pipeline/vision/detector/training.py
      - vqa_pipeline/vision/imagenet.py
      - vqa_pipeline/vision/pictures.py
      - vqa_pipeline/vision/scans.py
      - vqa_pipeline/workspace.py
    outs:
      - data/detector

  extract_features:
    cmd: python -m stages.extract_features
    params:
      - features
    deps:
      - data/sources/feature_source.json
      - data/sources/saved_extractor.json
      - data/sources/features.json
      - data/images/pictures.parquet
      - data/detector
      - stages/extract_features.py
      - stages/running.py
      - vqa_pipeline/checksums.py
      - vqa_pipeline/console.py
      - vqa_pipeline/datasets/picture_files.py
      - vqa_pipeline/datasets/picture_list.py
      - vqa_pipeline/datasets/picture_names.py
      - vqa_pipeline/datasets/settings.py
      - vqa_pipeline/downloads.py
      - vqa_pipeline/features/adopting.py
      - vqa_pipeline/features/foreign.py
      - vqa_pipeline/features/importing.py
      - vqa_pipeline/features/layout.py
      - vqa_pipeline/features/record.py
      - vqa_pipeline/features/settings.py
      - vqa_pipeline/features/writer.py
      - vqa_pipeline/files.py
      - vqa_pipeline/filling.py
      - vqa_pipeline/hardware.py
      - vqa_pipeline/hashes.py
      - vqa_pipeline/hub.py
      - vqa_pipeline/inputs.py
      - vqa_pipeline/installed.py
      - vqa_pipeline/limits.py
      - vqa_pipeline/params.py
      - vqa_pipeline/plain_pickles.py
      - vqa_pipeline/ranks.py
      - vqa_pipeline/tables.py
      - vqa_pipeline/threads.py
      - vqa_pipeline/vision/blank.py
      - vqa_pipeline/vision/cells.py
      - vqa_pipeline/vision/detector/network.py
      - vqa_pipeline/vision/detector/pooling.py
      - vqa_pipeline/vision/detector/regions.py
      - vqa_pipeline/vision/extraction.py
      - vqa_pipeline/vision/grid.py
      - vqa_pipeline/vision/imagenet.py
      - vqa_pipeline/vision/pictures.py
      - vqa_pipeline/vision/precision.py
      - vqa_pipeline/vision/scans.py
      - vqa_pipeline/vision/selection.py
      - vqa_pipeline/workspace.py
    outs:
      - data/features
      - data/features_origin.json

  train:
    cmd: python -m stages.train
    params:
      - model
      - train
    deps:
      - data/sources/start.json
      - data/sources/model.json
      - data/answers  # first, so that a missing split is found before any picture is extracted
      - data/vocab
      - data/encoded_questions.parquet
      - data/descriptions/${model.descriptions}
      - data/detector
      - data/features
      - data/images/appearances.parquet
      - data/tables/questions.parquet
      - data/tables/answers.parquet
      - stages/train.py
      - stages/running.py
      - vqa_pipeline/checkpoints.py
      - vqa_pipeline/checksums.py
      - vqa_pipeline/console.py
      - vqa_pipeline/copies.py
      - vqa_pipeline/descriptions.py
      - vqa_pipeline/downloads.py
      - vqa_pipeline/evaluation/accuracy.py
      - vqa_pipeline/evaluation/answering.py
      - vqa_pipeline/features/layout.py
      - vqa_pipeline/features/reader.py
      - vqa_pipeline/features/record.py
      - vqa_pipeline/features/writer.py
      - vqa_pipeline/files.py
      - vqa_pipeline/hardware.py
      - vqa_pipeline/hashes.py
      - vqa_pipeline/hub.py
      - vqa_pipeline/inputs.py
      - vqa_pipeline/installed.py
      - vqa_pipeline/limits.py
      - vqa_pipeline/model_inputs.py
      - vqa_pipeline/models/ban.py
      - vqa_pipeline/models/butd.py
      - vqa_pipeline/models/catalogue.py
      - vqa_pipeline/models/counter.py
      - vqa_pipeline/models/counting.py
      - vqa_pipeline/models/cross_memory.py
      - vqa_pipeline/models/joint.py
      - vqa_pipeline/models/kernels.py
      - vqa_pipeline/models/layers.py
      - vqa_pipeline/models/mfh.py
      - vqa_pipeline/models/own.py
      - vqa_pipeline/models/packing.py
      - vqa_pipeline/models/rada.py
      - vqa_pipeline/models/settings.py
      - vqa_pipeline/own_code.py
      - vqa_pipeline/params.py
      - vqa_pipeline/ranks.py
      - vqa_pipeline/tables.py
      - vqa_pipeline/text/answers.py
      - vqa_pipeline/text/normalise.py
      - vqa_pipeline/text/settings.py
      - vqa_pipeline/text/tokens.py
      - vqa_pipeline/threads.py
      - vqa_pipeline/training/batches.py
      - vqa_pipeline/training/capture.py
      - vqa_pipeline/training/card.py
      - vqa_pipeline/training/epochs.py
      - vqa_pipeline/training/loop.py
      - vqa_pipeline/training/resident.py
      - vqa_pipeline/training/saved_model.py
      - vqa_pipeline/training/seen.py
      - vqa_pipeline/training/settings.py
      - vqa_pipeline/training/shapes.py
      - vqa_pipeline/training/start.py
      - vqa_pipeline/training/step.py
      - vqa_pipeline/training/text_encoder.py
      - vqa_pipeline/training/texts.py
      - vqa_pipeline/training/together.py
      - vqa_pipeline/training/weights.py
      - vqa_pipeline/workspace.py
    outs:
      - data/model
    plots:
      - metrics/training.csv:
          cache: false
          x: epoch
          y: val_accuracy
          title: Validation accuracy

  evaluate:
    cmd: python -m stages.evaluate
    params:
      - evaluate
    deps:
      - data/model
      - data/descriptions/${model.descriptions}
      - data/features
      - data/images/appearances.parquet
      - data/tables/questions.parquet
      - data/tables/answers.parquet
      - stages/evaluate.py
      - stages/running.py
      - stages/trained.py
      - vqa_pipeline/checksums.py
      - vqa_pipeline/console.py
      - vqa_pipeline/copies.py
      - vqa_pipeline/descriptions.py
      - vqa_pipeline/downloads.py
      - vqa_pipeline/evaluation/accuracy.py
      - vqa_pipeline/evaluation/answering.py
      - vqa_pipeline/evaluation/printing.py
      - vqa_pipeline/evaluation/question_only.py
      - vqa_pipeline/evaluation/scores.py
      - vqa_pipeline/evaluation/settings.py
      - vqa_pipeline/features/layout.py
      - vqa_pipeline/features/reader.py
      - vqa_pipeline/features/record.py
      - vqa_pipeline/features/writer.py
      - vqa_pipeline/files.py
      - vqa_pipeline/hardware.py
      - vqa_pipeline/hashes.py
      - vqa_pipeline/hub.py
      - vqa_pipeline/inputs.py
      - vqa_pipeline/installed.py
      - vqa_pipeline/limits.py
      - vqa_pipeline/model_inputs.py
      - vqa_pipeline/models/ban.py
      - vqa_pipeline/models/butd.py
      - vqa_pipeline/models/catalogue.py
      - vqa_pipeline/models/counter.py
      - vqa_pipeline/models/counting.py
      - vqa_pipeline/models/cross_memory.py
      - vqa_pipeline/models/joint.py
      - vqa_pipeline/models/kernels.py
      - vqa_pipeline/models/layers.py
      - vqa_pipeline/models/mfh.py
      - vqa_pipeline/models/own.py
      - vqa_pipeline/models/packing.py
      - vqa_pipeline/models/rada.py
      - vqa_pipeline/models/settings.py
      - vqa_pipeline/own_code.py
      - vqa_pipeline/params.py
      - vqa_pipeline/ranks.py
      - vqa_pipeline/tables.py
      - vqa_pipeline/text/answers.py
      - vqa_pipeline/text/normalise.py
      - vqa_pipeline/text/settings.py
      - vqa_pipeline/text/tokens.py
      - vqa_pipeline/threads.py
      - vqa_pipeline/training/batches.py
      - vqa_pipeline/training/card.py
      - vqa_pipeline/training/resident.py
      - vqa_pipeline/training/saved_model.py
      - vqa_pipeline/training/seen.py
      - vqa_pipeline/training/shapes.py
      - vqa_pipeline/training/text_encoder.py
      - vqa_pipeline/training/texts.py
      - vqa_pipeline/training/together.py
      - vqa_pipeline/training/weights.py
      - vqa_pipeline/workspace.py
    outs:
      - data/results
    metrics:
      - metrics/accuracy.json:
          cache: false
    plots:
      - metrics/question_types.csv:
          cache: false
          template: bar_horizontal
          x: accuracy
          y: question_type
          title: Accuracy by question type

  report:
    cmd: python -m stages.report
    params:
      - evaluate.split
      - evaluate.rule
    deps:
      - data/model
      - data/descriptions/${model.descriptions}
      - data/features
      - data/results
      - data/tables/answers.parquet
      - data/images/pictures.parquet
      - metrics/accuracy.json
      - metrics/training.csv
      - stages/report.py
      - stages/running.py
      - stages/trained.py
      - vqa_pipeline/checksums.py
      - vqa_pipeline/console.py
      - vqa_pipeline/copies.py
      - vqa_pipeline/datasets/picture_files.py
      - vqa_pipeline/datasets/picture_list.py
      - vqa_pipeline/datasets/picture_names.py
      - vqa_pipeline/datasets/settings.py
      - vqa_pipeline/descriptions.py
      - vqa_pipeline/downloads.py
      - vqa_pipeline/evaluation/accuracy.py
      - vqa_pipeline/evaluation/comparison.py
      - vqa_pipeline/evaluation/explaining.py
      - vqa_pipeline/evaluation/settings.py
      - vqa_pipeline/features/layout.py
      - vqa_pipeline/features/reader.py
      - vqa_pipeline/features/record.py
      - vqa_pipeline/features/writer.py
      - vqa_pipeline/files.py
      - vqa_pipeline/hardware.py
      - vqa_pipeline/hashes.py
      - vqa_pipeline/hub.py
      - vqa_pipeline/inputs.py
      - vqa_pipeline/installed.py
      - vqa_pipeline/limits.py
      - vqa_pipeline/model_inputs.py
      - vqa_pipeline/models/ban.py
      - vqa_pipeline/models/butd.py
      - vqa_pipeline/models/catalogue.py
      - vqa_pipeline/models/counter.py
      - vqa_pipeline/models/counting.py
      - vqa_pipeline/models/cross_memory.py
      - vqa_pipeline/models/inspection.py
      - vqa_pipeline/models/joint.py
      - vqa_pipeline/models/kernels.py
      - vqa_pipeline/models/layers.py
      - vqa_pipeline/models/mfh.py
      - vqa_pipeline/models/own.py
      - vqa_pipeline/models/packing.py
      - vqa_pipeline/models/rada.py
      - vqa_pipeline/models/settings.py
      - vqa_pipeline/own_code.py
      - vqa_pipeline/pages/charts.py
      - vqa_pipeline/pages/drawing.py
      - vqa_pipeline/pages/gallery.py
      - vqa_pipeline/pages/rendering.py
      - vqa_pipeline/pages/report.py
      - vqa_pipeline/pages/templates/page.html
      - vqa_pipeline/pages/templates/parts.html
      - vqa_pipeline/pages/templates/report.html
      - vqa_pipeline/pages/templates/style.css
      - vqa_pipeline/params.py
      - vqa_pipeline/ranks.py
      - vqa_pipeline/tables.py
      - vqa_pipeline/text/answers.py
      - vqa_pipeline/text/normalise.py
      - vqa_pipeline/text/settings.py
      - vqa_pipeline/text/tokens.py
      - vqa_pipeline/threads.py
      - vqa_pipeline/training/batches.py
      - vqa_pipeline/training/card.py
      - vqa_pipeline/training/resident.py
      - vqa_pipeline/training/saved_model.py
      - vqa_pipeline/training/seen.py
      - vqa_pipeline/training/shapes.py
      - vqa_pipeline/training/text_encoder.py
      - vqa_pipeline/training/texts.py
      - vqa_pipeline/training/weights.py
      - vqa_pipeline/vision/pictures.py
      - vqa_pipeline/vision/scans.py
      - vqa_pipeline/workspace.py
    outs:
      - data/report.html

plots:
  - Training loss:
      x: epoch
      y:
        metrics/training.csv: loss
