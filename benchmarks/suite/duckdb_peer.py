"""The exports that a user could write for themselves, from the store's Parquet files."""

import json
from pathlib import Path

import duckdb

MIN_SEGMENTS, MIN_MINUTES = 2, 3  # Otolith's default rule for presence


def segments(classes: list[str], positives: list[str]) -> str:
    labels = [f'({positive})::TINYINT AS "{name}"' for name, positive in zip(classes, positives, strict=True)]
    scores = [f'scores[{number}] AS "{name}_score"' for number, name in enumerate(classes, 1)]
    return f"""
        SELECT deployment, file, channel, start_s, end_s, time, array_to_string(flags, ' ') AS flags,
            {", ".join(labels + scores)}
        FROM segments"""


def days(classes: list[str], positives: list[str]) -> str:
    counts = [f"count_if({positive}) AS n{number}" for number, positive in enumerate(positives)]
    minutes = [f"count_if(n{number} >= {MIN_SEGMENTS})" for number in range(len(classes))]
    measures = [
        f'{count} AS "{name}_minutes", {count} >= {MIN_MINUTES} AS "{name}_present"'
        for name, count in zip(classes, minutes, strict=True)
    ]
    return f"""
        SELECT deployment, minute::DATE AS day, sum(effort_s) AS effort_s, {", ".join(measures)}
        FROM (
            SELECT deployment, date_trunc('minute', make_timestamp(epoch_us(time))) AS minute,
                sum(end_s - start_s) AS effort_s, {", ".join(counts)}
            FROM segments WHERE NOT list_contains(flags, 'silent') GROUP BY ALL
        )
        GROUP BY ALL ORDER BY ALL"""


def export(store: str, query: str, out: str) -> None:
    card = json.loads(next(Path(store, "cards").iterdir()).read_text())
    positives = [f"scores[{number}] >= {threshold}" for number, threshold in enumerate(card["thresholds"], 1)]
    connection = duckdb.connect(config={"threads": 1, "autoinstall_known_extensions": False})
    connection.read_parquet(f"{store}/segments/*.parquet").create_view("segments")
    connection.sql({"segments": segments, "days": days}[query](card["classes"], positives)).write_csv(out)
