"""What is installed on which machine, and what works where a part is absent."""

import json
import re
import subprocess
import sys
import tomllib

import pytest
from packaging.requirements import Requirement

import caffe2onnx
from cases import ROOT
from running import cli

EXAMPLE = ROOT / "examples" / "shapes-ssd"
FILES = (EXAMPLE / "deploy.prototxt", EXAMPLE / "weights.caffemodel")


def test_convert_and_inspect_need_no_onnxruntime(tmp_path):
    files, model = [str(file) for file in FILES], str(tmp_path / "model.onnx")
    commands = [
        ["convert", *files, "-o", model],
        ["convert", *files, "-o", model, "--portable", "--mean", "1,2,3", "--fp16"],
        ["inspect", *files],
        ["library", "--check"],
        ["validate", *files],
        ["run", model, str(EXAMPLE / "sample.png")],
    ]
    program = f"""
import json, sys
sys.modules.update(onnxruntime=None, PIL=None, pooch=None, requests=None)
from click.testing import CliRunner
from caffe2onnx.cli import main
results = [CliRunner().invoke(main, command, catch_exceptions=False) for command in {commands!r}]
print(json.dumps([[result.exit_code, result.output] for result in results]))"""
    results = json.loads(subprocess.run([sys.executable, "-c", program], stdout=subprocess.PIPE, check=True).stdout)
    assert [code for code, _ in results] == [0, 0, 0, 0, 1, 1]
    assert "pip install onnxruntime" in results[3][1]
    assert all(re.search("pip install (onnxruntime|pillow)", output) for _, output in results[4:])


def test_check_runs_a_custom_operator_on_the_cpu():
    result = cli("library", "--check", "--json")
    parts = {part["name"]: part for part in json.loads(result.stdout)}
    assert [parts[name]["status"] for name in ("library", "onnxruntime", "cpu")] == ["works"] * 3
    assert "custom operator" in parts["cpu"]["text"] and "cuda" in parts


def test_check_fails_on_a_library_that_does_not_load(tmp_path, monkeypatch):
    (tmp_path / "empty.so").touch()
    monkeypatch.setenv("CAFFE2ONNX_LIBRARY", str(tmp_path / "empty.so"))
    result = cli("library", "--check")
    assert result.exit_code == 1 and result.stdout.startswith("broken  library: ")


def test_options_that_do_not_match_the_providers_are_refused():
    model = caffe2onnx.convert(*FILES)
    with pytest.raises(caffe2onnx.Error, match="one dictionary for each"):
        caffe2onnx.session(model, providers=["CPUExecutionProvider"], provider_options=[{}, {}])


@pytest.mark.parametrize(
    ("platform", "machine", "release", "plain", "with_gpu"),
    [
        ("linux", "x86_64", "6.8.0-45-generic", ["onnxruntime-gpu"], {"cuda", "cudnn"}),
        ("win32", "AMD64", "11", ["onnxruntime-gpu"], {"cuda", "cudnn"}),
        ("darwin", "arm64", "24.1.0", ["onnxruntime"], set()),
        ("linux", "aarch64", "6.6.51+rpt-rpi-2712", ["onnxruntime"], set()),
        ("linux", "aarch64", "5.15.148-tegra", [], set()),
    ],
)
def test_which_onnxruntime_pip_installs(platform, machine, release, plain, with_gpu):
    project = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]
    environment = {"sys_platform": platform, "platform_machine": machine, "platform_release": release}

    def runtimes(lines):
        wanted = [Requirement(line) for line in lines if line.startswith("onnxruntime")]
        return [item for item in wanted if item.marker.evaluate(environment)]

    assert [item.name for item in runtimes(project["dependencies"])] == plain
    assert {extra for item in runtimes(project["optional-dependencies"]["gpu"]) for extra in item.extras} == with_gpu
