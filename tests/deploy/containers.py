"""An image and a pod without a container engine: their steps and commands, with paths moved into a folder."""

import os
import re
import shutil
import stat
import subprocess
import sys
import sysconfig
from contextlib import contextmanager
from pathlib import Path

from deploy.kit import container, running, template
from deploy.references import REFERENCE

SCRIPTS = Path(sys.executable).parent
# These would change this machine: its users and its uv.
NOT_RUN = ("groupadd", "uv-requirements.txt")


class Image:
    """Follows a Bento's Dockerfile. This Python stands in for that of the base image."""

    def __init__(self, bento, root):
        self.root, self.workdir = root, root
        self.env = _base_environment(root / "python")
        (root / "home/bentoml").mkdir(parents=True)
        text = (bento / "env/docker/Dockerfile").read_text().replace("\\\n", "")
        text = re.sub(r"(?<![\w.])/(app|home/bentoml)\b", rf"{root}/\1", text)
        for word, rest in re.findall(r"^([A-Z]+) +(.*)", text, re.MULTILINE):
            self._follow(bento, word, rest)

    def _follow(self, bento, word, rest):
        expanded = re.sub(r"\$\{?(\w+)\}?", lambda found: self.env.get(found[1], ""), rest)
        if word in ("ARG", "ENV"):
            self.env.update([expanded.split("=", 1)])
        elif word == "WORKDIR":
            self.workdir = Path(expanded)
        elif word == "ENTRYPOINT":
            self.entrypoint = rest.strip('[ "]')
        elif word == "COPY":
            source, target = rest.split()[-2:]
            (self.workdir / target).parent.mkdir(parents=True, exist_ok=True)
            if (bento / source).is_dir():
                shutil.copytree(bento / source, self.workdir / target, dirs_exist_ok=True)
                (self.workdir / target).chmod(0o755)
            else:
                shutil.copy(bento / source, self.workdir / target)
        elif word == "RUN" and not any(each in rest for each in NOT_RUN):
            env = os.environ | self.env | {"UV_COMPILE_BYTECODE": "0", "UV_PYTHON_DOWNLOADS": "never"}
            subprocess.run(["sh", "-c", f"chown() {{ :; }}; {rest}"], check=True, cwd=self.workdir, env=env)


def _base_environment(prefix):
    """Python is copied if it lies where other users cannot reach it, such as in root's home."""
    python, env = Path(sys.executable).resolve(), {}
    if not all(folder.stat().st_mode & stat.S_IXOTH for folder in python.parents):
        library = Path(sysconfig.get_path("stdlib"))
        unused = shutil.ignore_patterns("site-packages", "test", "*.a", "*.opt-?.pyc")
        shutil.copytree(library, prefix / "lib" / library.name, ignore=unused)
        for shared in library.parent.glob("libpython*.so*"):
            shutil.copy(shared, prefix / "lib")
        (prefix / "bin").mkdir()
        python = Path(shutil.copy(python, prefix / "bin"))
        env["LD_LIBRARY_PATH"] = str(prefix / "lib")
    tools = prefix.with_name("tools")
    tools.mkdir()
    (tools / "uv").symlink_to(shutil.which("uv") or SCRIPTS / "uv")
    return env | {"PATH": os.pathsep.join([str(python.parent), str(tools), os.defpath])}


class Pod:
    """A workload's container, with a folder for each volume. Only root can become the manifest's user."""

    def __init__(self, image, objects, folder):
        self._image, self._container, self.folder = image, container(objects), folder
        security = template(objects)["spec"]["securityContext"]
        user = {"user": security["runAsUser"], "group": security["runAsGroup"], "extra_groups": []}
        self._user = user if os.geteuid() == 0 else {}
        self.mounts = {}
        for mount in self._container["volumeMounts"]:
            path = self.mounts[mount["mountPath"]] = folder / mount["name"]
            (path / "lost+found").mkdir(mode=0o700, parents=True)
            if self._user and not mount.get("readOnly"):
                os.chown(path, user["user"], user["group"])

    @contextmanager
    def start(self, *, secrets=None, index=None):
        env = {}
        for each in self._container["env"]:
            match each.get("valueFrom"):
                case {"secretKeyRef": {"key": key}}:
                    env[each["name"]] = secrets[key]
                case {"resourceFieldRef": {"resource": "requests.cpu"}}:
                    env[each["name"]] = self._container["resources"]["requests"]["cpu"]
                case {"fieldRef": {"fieldPath": path}} if "batch.kubernetes.io/job-completion-index" in path:
                    env[each["name"]] = str(index)
                case _:
                    env[each["name"]] = self._resolve(each["value"], env)
        words = [*self._container["command"], *self._container.get("args", [])]
        command, log = [self._resolve(word, env) for word in words], self.folder / f"log-{index}"
        with running(
            command, log, env=self._image.env | env, cwd=self._image.workdir, **self._user
        ) as process:
            yield process, log

    def _resolve(self, text, env):
        mounted = rf"(^|=)({'|'.join(self.mounts)})\b"
        text = re.sub(mounted, lambda found: f"{found[1]}{self.mounts[found[2]]}", text)
        return REFERENCE.sub(lambda found: env[found[1]], text)
