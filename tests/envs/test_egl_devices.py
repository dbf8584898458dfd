"""The driver is a stand-in: the second and third of its devices are CUDA's cards 1 and 0."""

import os
import subprocess

import pytest

from seedrace.envs.rendering import choose_back_end

DRIVER = """
#include <stdint.h>
#include <string.h>
static intptr_t cards[] = {-1, 1, 0};
static int list(int most, void **devices, int *count) {
    for (*count = 0; *count < 3; ++*count) devices[*count] = &cards[*count];
    return 1;
}
static int query(intptr_t *device, int name, intptr_t *value) {
    if (name != 0x323A || *device < 0) return 0;
    *value = *device;
    return 1;
}
void *eglGetProcAddress(const char *name) {
    return strcmp(name, "eglQueryDevicesEXT") ? (void *)query : (void *)list;
}
"""


@pytest.mark.parametrize(
    ("variables", "chosen"),
    [
        ({"CUDA_VISIBLE_DEVICES": "3"}, "2"),
        ({"CUDA_VISIBLE_DEVICES": "3", "MUJOCO_EGL_DEVICE_ID": "1"}, "1"),
        ({"CUDA_VISIBLE_DEVICES": ""}, None),
    ],
)
def test_a_run_draws_on_the_card_that_it_was_given(tmp_path, monkeypatch, variables, chosen):
    compiler = ["cc", "-shared", "-fPIC", "-x", "c", "-o", tmp_path / "libEGL.so.1", "-"]
    subprocess.run(compiler, input=DRIVER, text=True, check=True)
    with monkeypatch.context() as patch:
        patch.setenv("MUJOCO_EGL_DEVICE_ID", "")  # So that the variable is put back afterwards.
        patch.delenv("MUJOCO_EGL_DEVICE_ID")
        for name, value in (variables | {"MUJOCO_GL": "egl", "LD_LIBRARY_PATH": str(tmp_path)}).items():
            patch.setenv(name, value)
        choose_back_end()
        assert os.environ.get("MUJOCO_EGL_DEVICE_ID") == chosen
