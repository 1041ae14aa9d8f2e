# Ollama is kept apart: beside llama.cpp it loads the wrong libggml and crashes.
channels:
  - conda-forge
dependencies:
  - ollama=0.24.0=cpu*
