import json
import re
import subprocess
from collections import defaultdict
from pathlib import Path

import httpx
import numpy as np
import pytest
import yaml
from prometheus_client.parser import text_string_to_metric_families

from deploy.kit import DEPLOY, ROOT, classify, read
from ingest.kit import program
from runtime.kit import encode, serving

MONITORING = DEPLOY / "components" / "monitoring"
CASES = Path(__file__).with_name("alerts.yaml").read_text()
RULE_FILE = read(MONITORING / "rules.yaml")[0]["spec"]
RULES = [rule for group in RULE_FILE["groups"] for rule in group["rules"]]
ALERTS = {rule["alert"] for rule in RULES if "alert" in rule}
DASHBOARD = json.loads((MONITORING / "otolith-dashboard.json").read_text())
PANEL_QUERIES = [target["expr"] for panel in DASHBOARD["panels"] for target in panel["targets"]]
TARGET_LABELS = {"job", "namespace", "pod"}


def promtool(folder, rule_file, *arguments):
    (folder / "rules.yaml").write_text(yaml.safe_dump(rule_file))
    (folder / "alerts.yaml").write_text(CASES)
    return subprocess.run([program("promtool"), *arguments], cwd=folder).returncode


@pytest.fixture(scope="module")
def labels(tmp_path_factory):
    """The labels of each metric that a running server has, or that a rule records."""
    with serving(tmp_path_factory.mktemp("metrics")) as server:
        classify(server.url, encode(np.zeros(96_000), 96_000), deployment="reef").raise_for_status()
        classify(server.url, b"this is not audio")
        text = httpx.get(f"{server.url}/metrics", trust_env=False).text
    found = defaultdict(lambda: set(TARGET_LABELS), up=TARGET_LABELS)
    for family in text_string_to_metric_families(text):
        for sample in family.samples:
            found[sample.name].update(sample.labels)
    recorded = [rule["record"] for rule in RULES if "record" in rule]
    return found | {name: set(name.partition(":")[0].split("_")) for name in recorded}


def unknown_names(query, labels):
    """Metrics that do not exist, and labels that none of the query's metrics has."""
    query = re.sub(r'"[^"]*"|\[[^]]*\]|offset \w+', "", query)
    listed = r"\b(?:by|on|group_left) \([^)]*\)|\{[^}]*\}"
    used = set(re.findall(r"\w+", " ".join(re.findall(listed, query)))) - {"by", "on", "group_left"}
    metrics = set(re.findall(r"\b[a-z][\w:]*+(?! ?\()", re.sub(listed, "()", query))) - {"or", "unless"}
    metrics |= set(re.findall(r"([\w:]+)\{", query))
    known = set().union(*(labels[name] for name in metrics if name in labels))
    return (metrics - labels.keys()) | (used - known)


def test_the_alerts_fire_when_they_should_and_only_then(tmp_path):
    assert promtool(tmp_path, RULE_FILE, "test", "rules", "alerts.yaml") == 0


def test_a_quiet_alert_that_forgets_replaced_pods_fails_those_cases(tmp_path):
    forgetful = yaml.safe_load(re.sub(r"or last_over_time\(.*?\)", "", json.dumps(RULE_FILE)))
    assert promtool(tmp_path, forgetful, "check", "rules", "rules.yaml") == 0
    assert promtool(tmp_path, forgetful, "test", "rules", "alerts.yaml") == 1


def test_every_alert_is_seen_to_fire_and_is_documented():
    checks = [check for case in yaml.safe_load(CASES)["tests"] for check in case["alert_rule_test"]]
    assert {check["alertname"] for check in checks if check["exp_alerts"]} == ALERTS
    assert set(re.findall(r"`(Otolith\w+)`", (ROOT / "docs/deployment.md").read_text())) == ALERTS


def test_the_dashboards_queries_are_valid_promql(tmp_path):
    rules = [
        {"record": f"q{n}", "expr": q.replace("$__rate_interval", "5m")} for n, q in enumerate(PANEL_QUERIES)
    ]
    assert (
        promtool(tmp_path, {"groups": [{"name": "panels", "rules": rules}]}, "check", "rules", "rules.yaml")
        == 0
    )


def test_queries_name_only_metrics_and_labels_that_exist(labels):
    menus = [each["query"] for each in DASHBOARD["templating"]["list"] if each["type"] == "query"]
    queries = [re.sub(r"label_values\((.*), (\w+)\)", r"sum by (\2) (\1)", each) for each in menus]
    queries += [*PANEL_QUERIES, *(rule["expr"] for rule in RULES)]
    assert {query: names for query in queries if (names := unknown_names(query, labels))} == {}


@pytest.mark.parametrize(
    ("query", "unknown"),
    [
        ("sum(rate(otolith_request_total[5m]))", "otolith_request_total"),
        ('otolith_queue_steps / otolith_queue_limit{pod="a"}', "otolith_queue_limit"),
        ("sum by (mooring) (otolith_segments_total)", "mooring"),
        ('otolith_requests_total{code="429"}', "code"),
    ],
)
def test_a_wrong_name_in_a_query_is_found(labels, query, unknown):
    assert unknown_names(query, labels) == {unknown}
