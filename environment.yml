# What pip cannot install: detectron2, and the torch that it was built against.
# ./run adds the choice of CPU or CUDA builds, then installs pyproject.toml with pip.
channels:
  - conda-forge
dependencies:
  - python >=3.11,<3.14
  - detectron2 0.6.*
  - pytorch >=2.10,<2.13
  - torchvision
  - pip
