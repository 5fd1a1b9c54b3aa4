import gzip
import shlex
import subprocess
import sys
from pathlib import Path

import jsonschema
import pytest
import yaml

from sse_ray.cli.options import job_config
from sse_ray.config import load_config

ROOT, BIN = Path(__file__).parents[1], Path(sys.executable).parent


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
        closed(each["schema"]["openAPIV3Schema"]) for each in definition["spec"]["versions"] if each["name"] == "v1"
    ]
    validator, document = jsonschema.Draft4Validator(schema), manifest(name)
    validator.validate(document)
    assert not validator.is_valid(document | {"spec": document["spec"] | {"misspelt": 1}})


def test_the_commands_inside_the_manifests_are_ours():
    from ray.serve.schema import ServeDeploySchema

    _, _, _, command, job, *overrides = shlex.split(manifest("rayjob")["spec"]["entrypoint"])
    assert (command, job_config(Path(job), overrides).run_dir) == ("train", "/data/runs/gh200-7b")
    (application,) = ServeDeploySchema(**yaml.safe_load(manifest("rayservice")["spec"]["serveConfigV2"])).applications
    assert load_config({key: value for key, value in application.args.items() if key != "agent"}).proxy.gpus == 1


def test_the_launcher_file_fits_ray_s_schema():
    from ray.autoscaler._private.util import prepare_config, validate_config

    validate_config(config := prepare_config(manifest("launcher")))
    assert config["max_workers"] == 5


def test_scripts_and_images_pass_their_linters():
    subprocess.run([BIN / "shellcheck", ROOT / ".ci" / "run", *(ROOT / "cluster" / "slurm").iterdir()], check=True)
    subprocess.run([BIN / "hadolint", ROOT / "docker" / "Dockerfile"], check=True)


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
