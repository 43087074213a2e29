"""A missing or broken compiler costs the library, or its CUDA kernels, and never the installation."""

import os
import shutil
import subprocess

import pytest

from cases import ROOT

pytestmark = pytest.mark.skipif(
    os.name != "posix" or not shutil.which("cmake"), reason="needs CMake on the PATH, and a POSIX shell"
)


def configure(folder, **environment):
    command = ["cmake", "-S", ROOT / "custom_ops", "-B", folder / "build"]
    environment = os.environ | {"CAFFE2ONNX_CUDA": "AUTO"} | environment
    return subprocess.run(command, env=environment, capture_output=True, text=True)


@pytest.mark.parametrize("compiler", ["/nonexistent", "false"])
def test_without_a_compiler_nothing_is_installed(tmp_path, compiler):
    result = configure(tmp_path, CXX=compiler)
    assert result.returncode == 0
    assert "No working C++ compiler" in result.stderr
    subprocess.run(["cmake", "--build", tmp_path / "build"], check=True)
    subprocess.run(["cmake", "--install", tmp_path / "build", "--prefix", tmp_path / "installed"], check=True)
    assert not (tmp_path / "installed").exists()


def test_broken_nvcc_is_left_out(tmp_path):
    result = configure(tmp_path, CUDACXX="false")
    assert result.returncode == 0
    assert "CUDA kernels: FALSE" in result.stdout


@pytest.mark.parametrize(("choice", "message"), [("ON", "no working nvcc"), ("yes", "must be AUTO, ON or OFF")])
def test_a_choice_that_cannot_be_met_is_an_error(tmp_path, choice, message):
    result = configure(tmp_path, CUDACXX="false", CAFFE2ONNX_CUDA=choice)
    assert result.returncode != 0
    assert message in result.stderr
