# postBuild installs the project, so pyproject.toml stays the one list of what it needs.
channels:
  - conda-forge
dependencies:
  - python=3.11
  - pip
