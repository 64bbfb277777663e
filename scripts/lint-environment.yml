# The formatter, the linter and the Python checks. `scripts/setup lint` installs it into .env/lint.
channels:
  - conda-forge
dependencies:
  - clang 22.*
  - clang-tools 22.*
  - biome
  - nanobind
  - ruff
  - mypy
  - shellcheck
