"""The manifests, sent to a real kube-apiserver on loopback. It has no nodes, so nothing is started."""

import secrets
import subprocess

import pytest
import yaml

from deploy.kit import DEPLOY, OVERLAYS, answers, container, read, render, running, spec, template
from ingest.kit import free_ports, program, wait_until


def open_definition(kind):
    """Stands in for one of the Prometheus Operator's resources, and accepts any spec."""
    plural, schema = f"{kind.lower()}s", {"type": "object", "x-kubernetes-preserve-unknown-fields": True}
    return {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": f"{plural}.monitoring.coreos.com"},
        "spec": {
            "group": "monitoring.coreos.com",
            "scope": "Namespaced",
            "names": {"kind": kind, "plural": plural},
            "versions": [
                {"name": "v1", "served": True, "storage": True, "schema": {"openAPIV3Schema": schema}}
            ],
        },
    }


@pytest.fixture(scope="module")
def kubectl(tmp_path_factory):
    folder, token = tmp_path_factory.mktemp("kubernetes"), secrets.token_hex()
    client, peer, port = free_ports(3)
    url, store, peers = f"https://127.0.0.1:{port}", f"http://127.0.0.1:{client}", f"http://127.0.0.1:{peer}"
    (folder / "tokens.csv").write_text(f"{token},test,test,system:masters\n")
    (folder / "config").touch()
    subprocess.run([program("openssl"), "genrsa", "-out", folder / "key.pem", "2048"], check=True)
    etcd = [program("etcd"), f"--listen-client-urls={store}", f"--advertise-client-urls={store}"]
    etcd += [f"--listen-peer-urls={peers}", f"--initial-advertise-peer-urls={peers}"]
    etcd += [f"--initial-cluster=default={peers}"]
    server = [program("kube-apiserver"), f"--etcd-servers={store}", f"--secure-port={port}", "--cert-dir=."]
    server += ["--bind-address=127.0.0.1", "--advertise-address=127.0.0.1", "--endpoint-reconciler-type=none"]
    server += ["--token-auth-file=tokens.csv", "--service-cluster-ip-range=10.96.0.0/24"]
    server += ["--service-account-key-file=key.pem", "--service-account-signing-key-file=key.pem"]
    server += [f"--service-account-issuer={url}", "--disable-admission-plugins=ServiceAccount"]
    command = [program("kubectl"), "--kubeconfig=config", "--cache-dir=cache", f"--server={url}"]
    command += [f"--token={token}", "--certificate-authority=apiserver.crt"]

    def call(objects, *arguments):
        return subprocess.run(
            [*command, *arguments, "--filename=-", "--warnings-as-errors"],
            input=yaml.safe_dump_all(objects),
            capture_output=True,
            text=True,
            cwd=folder,
        )

    with running(etcd, folder / "etcd.log", cwd=folder), running(server, folder / "log", cwd=folder) as api:
        headers = {"authorization": f"Bearer {token}"}
        wait_until(lambda: answers(f"{url}/readyz", headers=headers, verify=False), api)
        definitions = [open_definition("PodMonitor"), open_definition("PrometheusRule")]
        call([*read(DEPLOY / "namespace.yaml"), *definitions], "apply").check_returncode()
        call(definitions, "wait", "--for=condition=Established").check_returncode()
        yield call


@pytest.fixture
def refusal(kubectl):
    """What the server has against the objects, warnings included, or nothing."""

    def refusal(objects):
        done = kubectl(objects, "apply", "--dry-run=server", "--validate=strict")
        assert done.returncode or done.stdout.count("(server dry run)") == len(objects)
        return done.stderr

    return refusal


def pod(objects):
    """Pod security refuses only pods. For a workload it gives a warning."""
    made = template(objects)
    metadata = made["metadata"] | {"name": "otolith", "namespace": "otolith"}
    return made | {"apiVersion": "v1", "kind": "Pod", "metadata": metadata}


@pytest.mark.parametrize("overlay", OVERLAYS)
def test_an_overlay_and_its_pod_are_accepted_as_restricted(refusal, overlay):
    objects = render(overlay)
    assert refusal([*objects, pod(objects)]) == ""


def test_the_components_and_volumes_are_accepted_together(refusal, everything):
    assert refusal([*everything, pod(everything), *read(*(DEPLOY / "volumes").iterdir())]) == ""


def test_a_pod_that_keeps_its_capabilities_is_forbidden(refusal, everything):
    del container(everything)["securityContext"]["capabilities"]
    assert 'forbidden: violates PodSecurity "restricted' in refusal([pod(everything)])


def test_a_misspelt_field_and_an_impossible_value_are_refused(refusal, everything):
    container(everything)["livenesProbe"] = container(everything).pop("livenessProbe")
    spec(everything, "HorizontalPodAutoscaler")["maxReplicas"] = 1
    found = refusal(everything)
    assert 'unknown field "spec.template.spec.containers[0].livenesProbe"' in found
    assert "spec.maxReplicas: Invalid value" in found
