import pytest

from deploy.kit import OVERLAYS, container, of_kind, render, spec, template, variable
from deploy.references import mistakes

OTHER = {"app.kubernetes.io/name": "other"}


def scrape(objects):
    return spec(objects, "PodMonitor")["podMetricsEndpoints"][0]


def selector(kind):
    return lambda objects: spec(objects, kind)["selector"]["matchLabels"]


def volume(objects, kind):
    return next(each[kind] for each in template(objects)["spec"]["volumes"] if kind in each)


# A mistake, the part of the manifests to change, and the change that makes it.
BREAKAGES = [
    ("namespace", lambda it: it[0]["metadata"], {"namespace": "default"}),
    ("service selector", lambda it: spec(it, "Service")["selector"], OTHER),
    ("service port", lambda it: spec(it, "Service")["ports"][0], {"targetPort": "web"}),
    ("autoscaler target", lambda it: spec(it, "HorizontalPodAutoscaler")["scaleTargetRef"], {"name": "x"}),
    ("autoscaler target", lambda it: spec(it, "Deployment"), {"replicas": 1}),
    ("autoscaler resource", lambda it: container(it)["resources"], {"requests": {"memory": "1Gi"}}),
    ("PodDisruptionBudget selector", selector("PodDisruptionBudget"), OTHER),
    ("PodMonitor selector", selector("PodMonitor"), OTHER),
    ("policy selector", lambda it: spec(it, "NetworkPolicy")["podSelector"]["matchLabels"], OTHER),
    ("policy port", lambda it: spec(it, "NetworkPolicy")["ingress"][0]["ports"][0], {"port": 80}),
    ("ingress certificate", lambda it: spec(it, "Ingress")["rules"][0], {"host": "other.example.org"}),
    ("ingress backend", lambda it: of_kind(it, "Service")[0]["metadata"], {"name": "other"}),
    ("scrape job", lambda it: spec(it, "PodMonitor"), {"jobLabel": "app"}),
    ("scrape port", scrape, {"port": "metrics"}),
    ("scrape token", lambda it: scrape(it)["authorization"]["credentials"], {"key": "other"}),
    ("claim", lambda it: volume(it, "persistentVolumeClaim"), {"claimName": "other"}),
    ("service links", lambda it: template(it)["spec"], {"enableServiceLinks": True}),
    ("read-only root", lambda it: container(it)["securityContext"], {"readOnlyRootFilesystem": False}),
    ("scratch", lambda it: variable(it, "TMPDIR"), {"value": "/bundles"}),
    ("variable order", lambda it: variable(it, "OTOLITH_DEVICE"), {"value": "$(OTOLITH_TOKEN)"}),
    ("setting", lambda it: variable(it, "OTOLITH_MODELS"), {"name": "OTOLITH_MODEL"}),
    ("argument", container, {"args": ["--threads=$(CORES)"]}),
    ("image tag", container, {"image": "otolith-gpu:latest"}),
    ("probe port", lambda it: container(it)["livenessProbe"]["httpGet"], {"port": "web"}),
    ("grace period", lambda it: template(it)["spec"], {"terminationGracePeriodSeconds": 30}),
    ("memory", lambda it: container(it)["resources"]["limits"], {"memory": "512Mi"}),
    ("disk", lambda it: volume(it, "emptyDir"), {"sizeLimit": "1Mi"}),
    ("committed token", lambda it: variable(it, "OTOLITH_TOKEN"), {"value": "$(CLIENTS),change-me"}),
    ("GPU image", lambda it: container(it)["resources"], {"limits": {"memory": "64Gi"}}),
]


@pytest.mark.parametrize("overlay", OVERLAYS)
def test_an_overlay_refers_only_to_what_exists(overlay):
    assert mistakes(render(overlay)) == []


def test_the_components_combine(everything):
    assert mistakes(everything) == []
    assert container(everything)["image"].startswith("registry.example.org/otolith-gpu:")


@pytest.mark.parametrize(("mistake", "part", "change"), BREAKAGES, ids=[each[0] for each in BREAKAGES])
def test_a_mistake_is_found(everything, mistake, part, change):
    part(everything).update(change)
    assert mistakes(everything) == [mistake]


def test_the_cron_job_runs_the_job_and_does_not_start_it_at_once():
    scheduled = render("overlays/ingest-cronjob")
    assert spec(scheduled, "CronJob")["jobTemplate"]["spec"] == spec(render("overlays/ingest-job"), "Job")
    assert not of_kind(scheduled, "Job")
