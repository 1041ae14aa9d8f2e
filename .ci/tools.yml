# The programs that the tests and the linter step run. .ci/install installs them.
channels:
  - conda-forge
dependencies:
  - golangci-lint=2.12.2
  - llama.cpp=9222=cpu*
  - nodejs=22.22.3
  - openai=2.29.0
  - python=3.12
  - valkey-server=9.1.0
