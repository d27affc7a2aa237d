# Python comes from conda-forge. pip then installs the versions that `make setup` does, because the
# kernels were measured with PyPI's builds of PyTorch, Triton and the CuTe DSL.
name: cutecamp
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.12
  - bubblewrap # The sandbox for grading a cohort.
  - pip
  - pip:
      - -r requirements.lock
      - -e .
