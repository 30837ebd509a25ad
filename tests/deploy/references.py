"""Mistakes between and within manifests that the API server accepts."""

import re

from deploy.kit import DEPLOY, ROOT, container, of_kind, read, template, variable
from otolith.api.settings import Settings

SETTINGS = {f"OTOLITH_{name.upper()}" for name in [*Settings.model_fields, "host", "port"]}
REFERENCE = re.compile(r"\$\((\w+)\)")
EXIT_S = 5
PROCESS_BYTES = 512 << 20


def mistakes(objects):
    return [name for check in (_wiring, _pod, _serving) for name, holds in check(objects) if not holds]


def _wiring(objects):
    labels = template(objects)["metadata"]["labels"].items()
    ports = {each["name"] for each in container(objects).get("ports", [])}
    names = {(each["kind"], each["metadata"]["name"]): each for each in objects}
    yield "namespace", all(each["metadata"].get("namespace") == "otolith" for each in objects)
    for each in of_kind(objects, "Service"):
        yield "service selector", each["spec"]["selector"].items() <= labels
        yield "service port", {port["targetPort"] for port in each["spec"]["ports"]} <= ports
    for each in of_kind(objects, "HorizontalPodAutoscaler"):
        target = each["spec"]["scaleTargetRef"]
        scaled = names.get((target["kind"], target["name"]))
        yield "autoscaler target", scaled and "replicas" not in scaled["spec"]
        measured = {metric["resource"]["name"] for metric in each["spec"]["metrics"]}
        yield "autoscaler resource", measured <= container(objects)["resources"]["requests"].keys()
    for each in of_kind(objects, "PodDisruptionBudget", "PodMonitor"):
        yield f"{each['kind']} selector", each["spec"]["selector"]["matchLabels"].items() <= labels
    for each in of_kind(objects, "NetworkPolicy"):
        yield "policy selector", each["spec"]["podSelector"]["matchLabels"].items() <= labels
        allowed = {port["port"] for rule in each["spec"].get("ingress", []) for port in rule["ports"]}
        yield "policy port", allowed <= ports
    for each in of_kind(objects, "Ingress"):
        for rule in each["spec"]["rules"]:
            yield "ingress certificate", any(rule["host"] in tls["hosts"] for tls in each["spec"]["tls"])
            for backend in (path["backend"]["service"] for path in rule["http"]["paths"]):
                offered = names.get(("Service", backend["name"]), {}).get("spec", {}).get("ports", [])
                yield "ingress backend", backend["port"]["name"] in {port["name"] for port in offered}
    for each in of_kind(objects, "PodMonitor"):
        yield "scrape job", dict(labels).get(each["spec"]["jobLabel"]) == "otolith"
        for endpoint in each["spec"]["podMetricsEndpoints"]:
            yield "scrape port", endpoint["port"] in ports
            source = {"secretKeyRef": endpoint["authorization"]["credentials"]}
            yield "scrape token", source in [entry.get("valueFrom") for entry in container(objects)["env"]]


def _pod(objects):
    pod, main = template(objects)["spec"], container(objects)
    claims = {each["metadata"]["name"] for each in read(*(DEPLOY / "volumes").iterdir())}
    for claim in filter(None, (each.get("persistentVolumeClaim") for each in pod["volumes"])):
        yield "claim", claim["claimName"] in claims
    yield "service links", pod.get("enableServiceLinks") is False
    yield "read-only root", main["securityContext"].get("readOnlyRootFilesystem")
    writable = {each["mountPath"] for each in main["volumeMounts"] if not each.get("readOnly")}
    for name in ("HOME", "TMPDIR", "BENTOML_HOME"):
        yield "scratch", any(f"{variable(objects, name)['value']}/".startswith(f"{it}/") for it in writable)
    defined = set()
    for each in main["env"]:
        yield "variable order", set(REFERENCE.findall(each.get("value", ""))) <= defined
        yield "setting", each["name"] in SETTINGS or not each["name"].startswith("OTOLITH_")
        defined.add(each["name"])
    yield "argument", set(REFERENCE.findall(" ".join(main.get("args", [])))) <= defined
    version = re.search(r'^version = "(.*)"', (ROOT / "pyproject.toml").read_text(), re.MULTILINE)[1]
    yield "image tag", main["image"].endswith(f":{version}")


def _serving(objects):
    if not of_kind(objects, "Deployment"):
        return
    main = container(objects)
    ports = {each["name"]: each["containerPort"] for each in main["ports"]}
    for probe in ("startupProbe", "readinessProbe", "livenessProbe"):
        yield "probe port", str(ports.get(main[probe]["httpGet"]["port"])) == _value(objects, "PORT")
    stopping_s = main["lifecycle"]["preStop"]["sleep"]["seconds"] + int(_value(objects, "SHUTDOWN_TIMEOUT_S"))
    yield "grace period", stopping_s + EXIT_S <= template(objects)["spec"]["terminationGracePeriodSeconds"]
    memory = _bytes(main["resources"]["limits"]["memory"])
    yield "memory", int(_value(objects, "MAX_BUFFER_BYTES")) + PROCESS_BYTES <= memory
    (scratch,) = [each["emptyDir"] for each in template(objects)["spec"]["volumes"] if "emptyDir" in each]
    yield "disk", int(_value(objects, "MAX_SPOOL_BYTES")) < _bytes(scratch["sizeLimit"])
    yield "committed token", not REFERENCE.sub("", _value(objects, "TOKEN")).strip(",")
    yield "GPU image", ("nvidia.com/gpu" in main["resources"]["limits"]) == ("otolith-gpu" in main["image"])


def _value(objects, setting):
    return variable(objects, f"OTOLITH_{setting}")["value"]


def _bytes(quantity):
    return float(quantity[:-2]) * {"Mi": 1 << 20, "Gi": 1 << 30}[quantity[-2:]]
