# `bentoml build --arg variant=cpu|ingest|gpu`. The image's packages come from pyproject.toml: see the module.
service: otolith.api.bento:service
description: Labels hydrophone recordings
# Only what is listed is packed, so recordings, credentials and the training package stay out.
include:
  - /pyproject.toml
  - /README.md
  - /LICENSE
  - /service/otolith/py.typed
  - /service/otolith/**/*.py
  - /service/otolith/**/*.css
  - /service/otolith/**/*.html
  - /service/otolith/**/*.j2
  - /service/otolith/**/*.js
  - /service/otolith/**/*.svg
  - /models/*/card.json
  - /models/*/*.onnx
  - /models/*/*.png
  - /models/*/*.safetensors
envs:
  - name: BENTOML_DO_NOT_TRACK
    value: "True"
