import gzip
import json
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import jsonschema
import pytest
import yaml

from sse_ray.cli.launch import CUDA_13_DRIVER
from sse_ray.cli.options import job_config
from sse_ray.config import load_config
from tests.stand_ins import ROOT, StandIns

BIN = Path(sys.executable).parent
DOCKERFILE = (ROOT / "docker" / "Dockerfile").read_text()


@pytest.fixture
def stand_ins(tmp_path):
    return StandIns(tmp_path)


def manifest(name):
    return yaml.safe_load((ROOT / "cluster" / f"{name}.yaml").read_text())


def closed(schema):
    """Kubernetes drops unknown fields in silence. Here they are errors."""
    if isinstance(schema, list):
        return list(map(closed, schema))
    if not isinstance(schema, dict):
        return schema
    inner = {key: closed(value) for key, value in schema.items()}
    return (
        {"additionalProperties": False} | inner if schema.get("type") == "object" and "properties" in schema else inner
    )


@pytest.mark.parametrize("name", ["raycluster", "rayjob", "rayservice"])
def test_manifests_fit_kuberay_s_definitions(shared, name):
    definition = yaml.load(
        gzip.decompress((shared / "kuberay" / f"ray.io_{name}s.yaml.gz").read_bytes()), yaml.CSafeLoader
    )
    (schema,) = [
        closed(version["schema"]["openAPIV3Schema"])
        for version in definition["spec"]["versions"]
        if version["name"] == "v1"
    ]
    validator, document = jsonschema.Draft4Validator(schema), manifest(name)
    validator.validate(document)
    assert not validator.is_valid(document | {"spec": document["spec"] | {"misspelt": 1}})


@pytest.mark.parametrize(("rehearsal_status", "commands"), [(0, 2), (1, 1)])
def test_the_ray_job_runs_on_the_cluster_only_after_its_rehearsal_passes(stand_ins, rehearsal_status, commands):
    stand_ins.add("ray")
    stand_ins.add("sse-ray", f"[[ $* != *--rehearse* ]] || exit {rehearsal_status}")
    # KubeRay pastes the entrypoint into a shell command, and `ray job submit` joins the words for the head's shell.
    pasted = f"ray job submit -- {manifest('rayjob')['spec']['entrypoint'].strip()} ;"
    subprocess.run(["bash", "-c", pasted], env=stand_ins.environment, check=True)
    assert not stand_ins.calls("sse-ray")
    ((_, _, _, *words),) = stand_ins.calls("ray")
    assert subprocess.run(shlex.join(words), shell=True, env=stand_ins.environment).returncode == rehearsal_status

    (command, job, *overrides, flag), *others = stand_ins.calls("sse-ray")
    assert (command, flag, others) == ("train", "--rehearse", [["train", job, *overrides]] * (commands - 1))
    assert job_config(Path(job), overrides).cluster.autoscaling


def test_the_service_s_settings_are_ours():
    from ray.serve.schema import ServeDeploySchema

    (application,) = ServeDeploySchema(**yaml.safe_load(manifest("rayservice")["spec"]["serveConfigV2"])).applications
    assert load_config({key: value for key, value in application.args.items() if key != "agent"}).proxy.gpus == 1


def test_every_pod_has_vllm_the_shared_folder_and_shared_memory_to_spare():
    standing = manifest("raycluster")["spec"]
    assert manifest("rayjob")["spec"]["rayClusterSpec"] == standing
    for cluster in (standing, manifest("rayservice")["spec"]["rayClusterConfig"]):
        for group in (cluster["headGroupSpec"], *cluster["workerGroupSpecs"]):
            pod = group["template"]["spec"]
            (container,), (_, shared_memory) = pod["containers"], pod["volumes"]
            assert container["image"] == manifest("launcher")["docker"]["image"]
            assert {"name": "data", "mountPath": container["workingDir"]} in container["volumeMounts"]
            size = int(shared_memory["emptyDir"]["sizeLimit"].removesuffix("Gi")) << 30
            assert int(group["rayStartParams"]["object-store-memory"]) < 0.75 * size
            checks = [first["command"] for first in pod.get("initContainers", ())]
            assert checks == [["check-driver"]] * ("nvidia.com/gpu" in container["resources"]["limits"])


class RecordedSsh:
    """Takes the place of `subprocess` in Ray's launcher. It runs nothing, and keeps each machine's commands."""

    def __init__(self):
        self.commands, self.head_config = {}, None

    def check_call(self, command, **_):
        if command[0] == "ssh":
            machine = next(word for word in command if word.startswith("ubuntu@")).removeprefix("ubuntu@")
            self.commands[machine] = self.commands.get(machine, "") + command[-1] + "\n"
        elif command[-1].endswith("ray_bootstrap_config.yaml"):
            self.head_config = Path(command[-2]).read_text()

    def check_output(self, command):
        self.check_call(command)
        if "Config.Env" in command[-1]:
            return json.dumps(re.findall(r"^ENV (HOME=\S+)", DOCKERFILE, re.MULTILINE)).encode()
        return b"/home/ray" if "printenv HOME" in command[-1] else b"/usr/bin/docker"


def test_ray_s_launcher_starts_every_listed_machine_with_its_gpu(tmp_path, monkeypatch):
    from ray.autoscaler._private.autoscaler import StandardAutoscaler
    from ray.autoscaler._private.commands import get_or_create_head_node
    from ray.autoscaler._private.load_metrics import LoadMetrics
    from ray.autoscaler._private.util import prepare_config, validate_config

    for name in ("HOME", "RAY_TMPDIR"):
        monkeypatch.setenv(name, str(tmp_path))
    config, ssh = manifest("launcher"), RecordedSsh()
    for key in (Path(config["auth"]["ssh_private_key"]).expanduser(), tmp_path / "ray_bootstrap_key.pem"):
        key.parent.mkdir(exist_ok=True)
        key.touch()
    head, *workers = machines = [f"127.0.0.{1 + index}" for index in range(1 + len(config["provider"]["worker_ips"]))]
    config["provider"] |= {"head_ip": head, "worker_ips": workers}
    validate_config(config := prepare_config(config))
    get_or_create_head_node(config, "launcher.yaml", False, False, True, None, _runner=ssh)

    # From here on it is the head's autoscaler, with the file that `ray up` sent it.
    assert "RAY_enable_autoscaler_v2=0 ray start --head" in ssh.commands[head]
    sent = json.loads(ssh.head_config)
    assert sent["auth"]["ssh_private_key"] == "~/ray_bootstrap_key.pem"
    sent["provider"]["foreground_node_launch"] = True
    autoscaler = StandardAutoscaler(lambda: sent, LoadMetrics(), None, process_runner=ssh, update_interval_s=0)
    for _ in ("reserve the machines", "start Ray on them"):
        autoscaler.update()
    for updater in autoscaler.updaters.values():
        updater.join()

    assert sorted(ssh.commands) == machines
    for commands in ssh.commands.values():
        steps = (
            "docker run",
            ":/home/ray/.ray/auth_token",
            "--gpus=all",
            "check-driver",
            "AUTH_MODE=token",
            "ray start",
        )
        assert re.search(".*".join(steps), commands, re.DOTALL), commands
    assert {"openssh-client", "rsync"} <= set(DOCKERFILE.split())


@pytest.mark.parametrize(
    ("answer", "problem"),
    [
        (f"echo {CUDA_13_DRIVER}.65.06", ""),
        ("echo 1010.1; echo 1010.1", ""),
        ("echo 575.57.08; echo 575.57.08", f"driver 575.57.08, and CUDA 13 needs {CUDA_13_DRIVER}"),
        ("echo No devices were found; exit 6", "No devices were found"),
    ],
)
def test_a_driver_too_old_for_the_pinned_cuda_is_refused(stand_ins, answer, problem):
    assert "\ncuda-toolkit==13." in (ROOT / "docker" / "constraints.txt").read_text()
    stand_ins.add("nvidia-smi", answer)
    result = subprocess.run(["check-driver"], env=stand_ins.environment, capture_output=True, text=True)
    assert (result.returncode, problem in result.stderr) == (bool(problem), True)


@pytest.mark.parametrize(
    ("gpu", "made", "variables", "installs"),
    [
        (True, [], {}, True),
        (True, [".ready"], {}, True),
        (True, [".ready", ".vllm-gpu"], {}, False),
        (True, [], {"CUDA_VISIBLE_DEVICES": ""}, False),
        (True, [], {"CUDA_VISIBLE_DEVICES": "0"}, True),
        (False, [], {}, False),
    ],
)
def test_make_train_installs_vllm_where_there_is_a_gpu(stand_ins, tmp_path, gpu, made, variables, installs):
    stand_ins.add("nvidia-smi", "" if gpu else "exit 9")
    (tmp_path / ".venv").mkdir()
    for name in ("Makefile", "pyproject.toml"):
        shutil.copy(ROOT / name, tmp_path)
    for name in made:
        (tmp_path / ".venv" / name).touch()
    plan = subprocess.check_output(
        ["make", "-n", "train"], cwd=tmp_path, env=stand_ins.environment | variables, text=True
    )
    assert bool(re.search(r"\.\[vllm\].*sse-ray submit", plan, re.DOTALL)) == installs
    assert ("[vllm]" in plan) == installs


def test_scripts_and_images_pass_their_linters():
    scripts = [ROOT / ".ci" / "run", *(ROOT / "cluster" / "slurm").iterdir(), *(ROOT / "tools").iterdir()]
    scripts = [script for script in scripts if script.is_file() and script.suffix != ".py"]
    subprocess.run([BIN / "shellcheck", *scripts], check=True)
    subprocess.run([BIN / "hadolint", ROOT / "docker" / "Dockerfile"], check=True)


def test_all_that_the_image_copies_is_in_its_build_context():
    allowed = {line.removeprefix("!") for line in (ROOT / ".dockerignore").read_text().split() if line[0] == "!"}
    copied = {source for line in re.findall(r"^COPY (.*) \S+$", DOCKERFILE, re.MULTILINE) for source in line.split()}
    assert copied == allowed


@pytest.mark.slow
@pytest.mark.parametrize("machine", ["x86_64", "aarch64"])
def test_the_images_pins_resolve(machine):
    options = [
        "--python-platform",
        f"{machine}-manylinux_2_36",
        "--python-version",
        "3.11",
        "--no-header",
        "--no-annotate",
        "--quiet",
    ]
    command = [
        BIN / "uv",
        "pip",
        "compile",
        "pyproject.toml",
        "--extra",
        "vllm",
        "--constraints",
        "docker/constraints.txt",
        *options,
    ]
    resolved = subprocess.run(command, cwd=ROOT, check=True, capture_output=True, text=True).stdout.split()
    assert set(resolved) <= set((ROOT / "docker" / "constraints.txt").read_text().split())
