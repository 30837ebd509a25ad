"""The how-to's commands, as written but for their ports. The authors' tables answer for the user."""

import json
import re
import shlex
import subprocess
from pathlib import Path

from sklearn.metrics import average_precision_score, precision_score, recall_score

from agile.workflow_kit import api, otolith, page_process
from otolith import Classifier
from otolith_training.agile.project import Project
from otolith_training.data.folder import segment_folder
from otolith_training.data.overlap import OverlapRule
from runtime.kit import serving

HOW_TO = (Path(__file__).resolve().parents[2] / "docs" / "agile.md").read_text().split("\n## ")[1]
COMMANDS = [
    shlex.split(line) for block in re.findall(r"```sh\n(.*?)```", HOW_TO, re.S) for line in block.splitlines()
]


def test_the_how_to_ends_with_a_toadfish_detector_answering_a_post(shared_data, tmp_path, monkeypatch):
    start, label, export, serve, curl = COMMANDS
    monkeypatch.chdir(tmp_path)
    Path("tagus").symlink_to(shared_data / "fish")
    assert otolith(*start[1:]).exit_code == 0

    window_s = Project(Path("toadfish")).sound("toadfish").band.window_s
    table = segment_folder(Path("tagus"), OverlapRule(window_s, edges_absent=True))
    rows = zip(table.files, table.end_s, table.labels[:, table.classes.index("lt")], strict=True)
    truth = {(file.name, round(end_s, 2)): present == 1 for file, end_s, present in rows}
    batches = [{"source": "similar"}, *[{"source": "default", "train": {}}] * 6, *[{"source": "review"}] * 10]
    with page_process(*label[1:]) as (_, url), api(url) as page:
        for wanted in batches:
            for tile in page.post("batch", json=wanted).json():
                answer = "target" if truth[tile["recording"], round(tile["end_s"], 2)] else "other"
                marking = {
                    "windows": [tile["window"]],
                    "answer": answer,
                    "review": wanted["source"] == "review",
                }
                page.post("labels", json=marking).raise_for_status()
    print(otolith(*export[1:]).output)

    with serving(tmp_path, *serve[2:]) as server:
        posted = [part.replace("http://127.0.0.1:3000", server.url) for part in curl]
        reply = json.loads(
            subprocess.run([*posted, "--noproxy", "*"], capture_output=True, check=True).stdout
        )
    assert reply["classes"] == ["toadfish"]

    classifier = Classifier("detectors/toadfish")
    results = {path.name: classifier.classify(path).segments for path in Path("tagus").glob("*.flac")}
    assert [row["scores"] for row in reply["segments"]] == [row.scores for row in results[Path(curl[2]).name]]
    scored = [((name, round(row.end_s, 2)), row) for name, segments in results.items() for row in segments]
    present, scores, flagged = zip(
        *((truth[key], *row.scores, *row.labels) for key, row in scored if key in truth), strict=True
    )
    figures = {
        "precision": precision_score(present, flagged),
        "recall": recall_score(present, flagged),
        "positives": sum(present),
    }
    print(f"By the tables: {figures}, average precision {average_precision_score(present, scores):.3f}")
    assert average_precision_score(present, scores) > 0.9
    review = json.loads(Path("detectors/toadfish/review.json").read_text())["toadfish"]
    for (
        name,
        figure,
    ) in figures.items():  # one run in twenty leaves a 95% interval, so allow it twice its reach
        assert abs(review[name]["value"] - figure) <= review[name]["high"] - review[name]["low"]
