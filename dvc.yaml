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
      - vqa_pipeline/datasets/build.py
      - vqa_pipeline/datasets/captions.py
      - vqa_pipeline/datasets/coco_boxes.py
      - vqa_pipeline/datasets/image_files.py
      - vqa_pipeline/datasets/image_names.py
      - vqa_pipeline/datasets/scenes/drawing.py
      - vqa_pipeline/datasets/scenes/files.py
      - vqa_pipeline/datasets/scenes/questions.py
      - vqa_pipeline/datasets/schema.py
      - vqa_pipeline/datasets/settings.py
      - vqa_pipeline/datasets/splits.py
      - vqa_pipeline/datasets/table/answers.py
      - vqa_pipeline/datasets/table/cells.py
      - vqa_pipeline/datasets/table/files.py
      - vqa_pipeline/datasets/table/rows.py
      - vqa_pipeline/datasets/table/split_column.py
      - vqa_pipeline/datasets/visual_genome.py
      - vqa_pipeline/datasets/vizwiz.py
      - vqa_pipeline/datasets/vqa.py
      - vqa_pipeline/errors.py
      - vqa_pipeline/extractors/faster_rcnn/settings.py
      - vqa_pipeline/io/checksums.py
      - vqa_pipeline/io/downloads.py
      - vqa_pipeline/io/files.py
      - vqa_pipeline/io/hashing.py
      - vqa_pipeline/io/limits.py
      - vqa_pipeline/io/parquet.py
      - vqa_pipeline/io/paths.py
      - vqa_pipeline/io/progress.py
      - vqa_pipeline/io/resources.py
      - vqa_pipeline/params.py
      - vqa_pipeline/pipeline/runner.py
      - vqa_pipeline/pipeline/stages.py
      - vqa_pipeline/runtime/device.py
      - vqa_pipeline/runtime/distributed.py
      - vqa_pipeline/text/normalise.py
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
      - vqa_pipeline/errors.py
      - vqa_pipeline/io/checksums.py
      - vqa_pipeline/io/downloads.py
      - vqa_pipeline/io/files.py
      - vqa_pipeline/io/hashing.py
      - vqa_pipeline/io/limits.py
      - vqa_pipeline/io/parquet.py
      - vqa_pipeline/io/paths.py
      - vqa_pipeline/io/progress.py
      - vqa_pipeline/io/resources.py
      - vqa_pipeline/params.py
      - vqa_pipeline/pipeline/runner.py
      - vqa_pipeline/pipeline/stages.py
      - vqa_pipeline/runtime/device.py
      - vqa_pipeline/runtime/distributed.py
      - vqa_pipeline/text/settings.py
      - vqa_pipeline/text/tokens.py
      - vqa_pipeline/text/vectors.py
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
      - vqa_pipeline/errors.py
      - vqa_pipeline/io/checksums.py
      - vqa_pipeline/io/downloads.py
      - vqa_pipeline/io/files.py
      - vqa_pipeline/io/hashing.py
      - vqa_pipeline/io/limits.py
      - vqa_pipeline/io/parquet.py
      - vqa_pipeline/io/paths.py
      - vqa_pipeline/io/progress.py
      - vqa_pipeline/io/resources.py
      - vqa_pipeline/params.py
      - vqa_pipeline/pipeline/runner.py
      - vqa_pipeline/pipeline/stages.py
      - vqa_pipeline/runtime/device.py
      - vqa_pipeline/runtime/distributed.py
      - vqa_pipeline/text/settings.py
      - vqa_pipeline/text/tokens.py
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
      - vqa_pipeline/errors.py
      - vqa_pipeline/io/checksums.py
      - vqa_pipeline/io/downloads.py
      - vqa_pipeline/io/files.py
      - vqa_pipeline/io/hashing.py
      - vqa_pipeline/io/limits.py
      - vqa_pipeline/io/parquet.py
      - vqa_pipeline/io/paths.py
      - vqa_pipeline/io/progress.py
      - vqa_pipeline/io/resources.py
      - vqa_pipeline/params.py
      - vqa_pipeline/pipeline/runner.py
      - vqa_pipeline/pipeline/stages.py
      - vqa_pipeline/runtime/device.py
      - vqa_pipeline/runtime/distributed.py
      - vqa_pipeline/text/answers.py
      - vqa_pipeline/text/normalise.py
      - vqa_pipeline/text/settings.py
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
      - vqa_pipeline/datasets/image_files.py
      - vqa_pipeline/datasets/image_index.py
      - vqa_pipeline/datasets/image_names.py
      - vqa_pipeline/datasets/settings.py
      - vqa_pipeline/errors.py
      - vqa_pipeline/extractors/faster_rcnn/network.py
      - vqa_pipeline/extractors/faster_rcnn/pooling.py
      - vqa_pipeline/extractors/faster_rcnn/published.py
      - vqa_pipeline/extractors/faster_rcnn/settings.py
      - vqa_pipeline/extractors/faster_rcnn/training.py
      - vqa_pipeline/extractors/faster_rcnn/untrained.py
      - vqa_pipeline/extractors/imagenet.py
      - vqa_pipeline/extractors/settings.py
      - vqa_pipeline/features/import_formats.py
      - vqa_pipeline/features/layout.py
      - vqa_pipeline/features/record.py
      - vqa_pipeline/io/checksums.py
      - vqa_pipeline/io/downloads.py
      - vqa_pipeline/io/files.py
      - vqa_pipeline/io/hashing.py
      - vqa_pipeline/io/hub.py
      - vqa_pipeline/io/images.py
      - vqa_pipeline/io/limits.py
      - vqa_pipeline/io/parquet.py
      - vqa_pipeline/io/paths.py
      - vqa_pipeline/io/progress.py
      - vqa_pipeline/io/resources.py
      - vqa_pipeline/io/safe_pickle.py
      - vqa_pipeline/io/scans.py
      - vqa_pipeline/params.py
      - vqa_pipeline/pipeline/runner.py
      - vqa_pipeline/pipeline/stages.py
      - vqa_pipeline/runtime/checkpoints.py
      - vqa_pipeline/runtime/device.py
      - vqa_pipeline/runtime/distributed.py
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
      - vqa_pipeline/datasets/image_files.py
      - vqa_pipeline/datasets/image_index.py
      - vqa_pipeline/datasets/image_names.py
      - vqa_pipeline/datasets/settings.py
      - vqa_pipeline/errors.py
      - vqa_pipeline/extractors/blank.py
      - vqa_pipeline/extractors/cells.py
      - vqa_pipeline/extractors/extract.py
      - vqa_pipeline/extractors/faster_rcnn/network.py
      - vqa_pipeline/extractors/faster_rcnn/pooling.py
      - vqa_pipeline/extractors/faster_rcnn/regions.py
      - vqa_pipeline/extractors/faster_rcnn/selection.py
      - vqa_pipeline/extractors/filling.py
      - vqa_pipeline/extractors/grid.py
      - vqa_pipeline/extractors/imagenet.py
      - vqa_pipeline/extractors/precision.py
      - vqa_pipeline/extractors/settings.py
      - vqa_pipeline/features/cache.py
      - vqa_pipeline/features/import_formats.py
      - vqa_pipeline/features/importing.py
      - vqa_pipeline/features/layout.py
      - vqa_pipeline/features/origin.py
      - vqa_pipeline/features/record.py
      - vqa_pipeline/io/checksums.py
      - vqa_pipeline/io/downloads.py
      - vqa_pipeline/io/files.py
      - vqa_pipeline/io/hashing.py
      - vqa_pipeline/io/hub.py
      - vqa_pipeline/io/images.py
      - vqa_pipeline/io/limits.py
      - vqa_pipeline/io/parquet.py
      - vqa_pipeline/io/paths.py
      - vqa_pipeline/io/progress.py
      - vqa_pipeline/io/resources.py
      - vqa_pipeline/io/safe_pickle.py
      - vqa_pipeline/io/scans.py
      - vqa_pipeline/params.py
      - vqa_pipeline/pipeline/runner.py
      - vqa_pipeline/pipeline/stages.py
      - vqa_pipeline/runtime/device.py
      - vqa_pipeline/runtime/distributed.py
      - vqa_pipeline/runtime/threads.py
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
      - vqa_pipeline/batching/descriptions.py
      - vqa_pipeline/batching/gpu_features.py
      - vqa_pipeline/batching/loader.py
      - vqa_pipeline/batching/shapes.py
      - vqa_pipeline/batching/text_encoder.py
      - vqa_pipeline/batching/texts.py
      - vqa_pipeline/captioning/settings.py
      - vqa_pipeline/datasets/settings.py
      - vqa_pipeline/errors.py
      - vqa_pipeline/evaluation/accuracy.py
      - vqa_pipeline/evaluation/controls.py
      - vqa_pipeline/evaluation/settings.py
      - vqa_pipeline/extractors/faster_rcnn/settings.py
      - vqa_pipeline/extractors/settings.py
      - vqa_pipeline/features/cache.py
      - vqa_pipeline/features/import_formats.py
      - vqa_pipeline/features/layout.py
      - vqa_pipeline/features/reader.py
      - vqa_pipeline/features/record.py
      - vqa_pipeline/inference/classifier.py
      - vqa_pipeline/inference/manifest.py
      - vqa_pipeline/inference/saved_model.py
      - vqa_pipeline/io/checksums.py
      - vqa_pipeline/io/downloads.py
      - vqa_pipeline/io/files.py
      - vqa_pipeline/io/hashing.py
      - vqa_pipeline/io/hub.py
      - vqa_pipeline/io/limits.py
      - vqa_pipeline/io/near_copies.py
      - vqa_pipeline/io/parquet.py
      - vqa_pipeline/io/paths.py
      - vqa_pipeline/io/progress.py
      - vqa_pipeline/io/resources.py
      - vqa_pipeline/io/safe_pickle.py
      - vqa_pipeline/io/weights.py
      - vqa_pipeline/models/ban.py
      - vqa_pipeline/models/build.py
      - vqa_pipeline/models/butd.py
      - vqa_pipeline/models/counter.py
      - vqa_pipeline/models/cross_memory.py
      - vqa_pipeline/models/custom.py
      - vqa_pipeline/models/custom_code.py
      - vqa_pipeline/models/joint.py
      - vqa_pipeline/models/mfh.py
      - vqa_pipeline/models/nn/counting.py
      - vqa_pipeline/models/nn/kernels.py
      - vqa_pipeline/models/nn/layers.py
      - vqa_pipeline/models/nn/packing.py
      - vqa_pipeline/models/rada.py
      - vqa_pipeline/models/settings.py
      - vqa_pipeline/params.py
      - vqa_pipeline/pipeline/presets.py
      - vqa_pipeline/pipeline/runner.py
      - vqa_pipeline/pipeline/sources.py
      - vqa_pipeline/pipeline/stages.py
      - vqa_pipeline/runtime/checkpoints.py
      - vqa_pipeline/runtime/device.py
      - vqa_pipeline/runtime/distributed.py
      - vqa_pipeline/runtime/threads.py
      - vqa_pipeline/text/answers.py
      - vqa_pipeline/text/normalise.py
      - vqa_pipeline/text/settings.py
      - vqa_pipeline/text/tokens.py
      - vqa_pipeline/training/cuda_graphs.py
      - vqa_pipeline/training/finetune.py
      - vqa_pipeline/training/loop.py
      - vqa_pipeline/training/settings.py
      - vqa_pipeline/training/trainer.py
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
      - stages/trained.py
      - vqa_pipeline/batching/descriptions.py
      - vqa_pipeline/batching/gpu_features.py
      - vqa_pipeline/batching/loader.py
      - vqa_pipeline/batching/shapes.py
      - vqa_pipeline/batching/text_encoder.py
      - vqa_pipeline/batching/texts.py
      - vqa_pipeline/captioning/settings.py
      - vqa_pipeline/datasets/settings.py
      - vqa_pipeline/errors.py
      - vqa_pipeline/evaluation/accuracy.py
      - vqa_pipeline/evaluation/controls.py
      - vqa_pipeline/evaluation/printing.py
      - vqa_pipeline/evaluation/question_only.py
      - vqa_pipeline/evaluation/scores.py
      - vqa_pipeline/evaluation/settings.py
      - vqa_pipeline/extractors/faster_rcnn/settings.py
      - vqa_pipeline/extractors/settings.py
      - vqa_pipeline/features/cache.py
      - vqa_pipeline/features/import_formats.py
      - vqa_pipeline/features/layout.py
      - vqa_pipeline/features/reader.py
      - vqa_pipeline/features/record.py
      - vqa_pipeline/inference/classifier.py
      - vqa_pipeline/inference/manifest.py
      - vqa_pipeline/inference/saved_model.py
      - vqa_pipeline/io/checksums.py
      - vqa_pipeline/io/downloads.py
      - vqa_pipeline/io/files.py
      - vqa_pipeline/io/hashing.py
      - vqa_pipeline/io/hub.py
      - vqa_pipeline/io/limits.py
      - vqa_pipeline/io/near_copies.py
      - vqa_pipeline/io/parquet.py
      - vqa_pipeline/io/paths.py
      - vqa_pipeline/io/progress.py
      - vqa_pipeline/io/resources.py
      - vqa_pipeline/io/safe_pickle.py
      - vqa_pipeline/io/weights.py
      - vqa_pipeline/models/ban.py
      - vqa_pipeline/models/build.py
      - vqa_pipeline/models/butd.py
      - vqa_pipeline/models/counter.py
      - vqa_pipeline/models/cross_memory.py
      - vqa_pipeline/models/custom.py
      - vqa_pipeline/models/custom_code.py
      - vqa_pipeline/models/joint.py
      - vqa_pipeline/models/mfh.py
      - vqa_pipeline/models/nn/counting.py
      - vqa_pipeline/models/nn/kernels.py
      - vqa_pipeline/models/nn/layers.py
      - vqa_pipeline/models/nn/packing.py
      - vqa_pipeline/models/rada.py
      - vqa_pipeline/models/settings.py
      - vqa_pipeline/params.py
      - vqa_pipeline/pipeline/presets.py
      - vqa_pipeline/pipeline/runner.py
      - vqa_pipeline/pipeline/sources.py
      - vqa_pipeline/pipeline/stages.py
      - vqa_pipeline/runtime/device.py
      - vqa_pipeline/runtime/distributed.py
      - vqa_pipeline/runtime/threads.py
      - vqa_pipeline/text/answers.py
      - vqa_pipeline/text/normalise.py
      - vqa_pipeline/text/settings.py
      - vqa_pipeline/text/tokens.py
      - vqa_pipeline/training/settings.py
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
      - stages/trained.py
      - vqa_pipeline/batching/descriptions.py
      - vqa_pipeline/batching/gpu_features.py
      - vqa_pipeline/batching/loader.py
      - vqa_pipeline/batching/shapes.py
      - vqa_pipeline/batching/text_encoder.py
      - vqa_pipeline/batching/texts.py
      - vqa_pipeline/captioning/settings.py
      - vqa_pipeline/datasets/image_files.py
      - vqa_pipeline/datasets/image_index.py
      - vqa_pipeline/datasets/image_names.py
      - vqa_pipeline/datasets/settings.py
      - vqa_pipeline/errors.py
      - vqa_pipeline/evaluation/accuracy.py
      - vqa_pipeline/evaluation/comparison.py
      - vqa_pipeline/evaluation/controls.py
      - vqa_pipeline/evaluation/settings.py
      - vqa_pipeline/extractors/faster_rcnn/settings.py
      - vqa_pipeline/extractors/settings.py
      - vqa_pipeline/features/cache.py
      - vqa_pipeline/features/import_formats.py
      - vqa_pipeline/features/layout.py
      - vqa_pipeline/features/reader.py
      - vqa_pipeline/features/record.py
      - vqa_pipeline/inference/explain.py
      - vqa_pipeline/inference/inspection.py
      - vqa_pipeline/inference/manifest.py
      - vqa_pipeline/inference/saved_model.py
      - vqa_pipeline/io/checksums.py
      - vqa_pipeline/io/downloads.py
      - vqa_pipeline/io/files.py
      - vqa_pipeline/io/hashing.py
      - vqa_pipeline/io/hub.py
      - vqa_pipeline/io/images.py
      - vqa_pipeline/io/limits.py
      - vqa_pipeline/io/near_copies.py
      - vqa_pipeline/io/parquet.py
      - vqa_pipeline/io/paths.py
      - vqa_pipeline/io/progress.py
      - vqa_pipeline/io/resources.py
      - vqa_pipeline/io/safe_pickle.py
      - vqa_pipeline/io/scans.py
      - vqa_pipeline/io/weights.py
      - vqa_pipeline/models/ban.py
      - vqa_pipeline/models/build.py
      - vqa_pipeline/models/butd.py
      - vqa_pipeline/models/counter.py
      - vqa_pipeline/models/cross_memory.py
      - vqa_pipeline/models/custom.py
      - vqa_pipeline/models/custom_code.py
      - vqa_pipeline/models/joint.py
      - vqa_pipeline/models/mfh.py
      - vqa_pipeline/models/nn/counting.py
      - vqa_pipeline/models/nn/kernels.py
      - vqa_pipeline/models/nn/layers.py
      - vqa_pipeline/models/nn/packing.py
      - vqa_pipeline/models/rada.py
      - vqa_pipeline/models/settings.py
      - vqa_pipeline/params.py
      - vqa_pipeline/pipeline/presets.py
      - vqa_pipeline/pipeline/runner.py
      - vqa_pipeline/pipeline/sources.py
      - vqa_pipeline/pipeline/stages.py
      - vqa_pipeline/reports/charts.py
      - vqa_pipeline/reports/drawing.py
      - vqa_pipeline/reports/gallery.py
      - vqa_pipeline/reports/rendering.py
      - vqa_pipeline/reports/report.py
      - vqa_pipeline/reports/templates/page.html
      - vqa_pipeline/reports/templates/parts.html
      - vqa_pipeline/reports/templates/report.html
      - vqa_pipeline/reports/templates/style.css
      - vqa_pipeline/runtime/device.py
      - vqa_pipeline/runtime/distributed.py
      - vqa_pipeline/runtime/threads.py
      - vqa_pipeline/text/answers.py
      - vqa_pipeline/text/normalise.py
      - vqa_pipeline/text/settings.py
      - vqa_pipeline/text/tokens.py
      - vqa_pipeline/training/settings.py
    outs:
      - data/report.html

plots:
  - Training loss:
      x: epoch
      y:
        metrics/training.csv: loss
