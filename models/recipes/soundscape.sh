#!/usr/bin/env bash
# Rebuilds models/soundscape from the recordings that docs/models.md lists. Further options go to `otolith train`.
set -euo pipefail
cd "$(dirname "$0")/../.."

OMP_NUM_THREADS=1 otolith train "${SOUNDSCAPES:?set it to the folder of recordings}/segments.csv" \
    --out models/soundscape --system compact --pretrain-steps 8000 --steps 600 --cross-validate 4 \
    --min-bandwidth clicks=15000 --min-bandwidth burst_pulses=15000 \
    --min-bandwidth tonal=10000 --min-bandwidth sonar=8000 \
    --precision float32 --device cpu --seed 0 \
    --description "It has seen only 27 minutes of real audio, with model-labelled classes, so fine-tune it on your own site. Its quality figures are development figures: the same folds guided its design. Recordings: SanctSound (NOAA and the U.S. Navy) and OSEkit (OSmOSE)." \
    "$@"
