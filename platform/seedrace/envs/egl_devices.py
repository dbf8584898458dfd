"""Which of EGL's devices is the card that CUDA gave this process. The two number cards differently.

It asks in a child process, since a broken driver can crash the process that loads it.
"""

import ctypes
import subprocess
import sys

CUDA_DEVICE = 0x323A
"""EGL_CUDA_DEVICE_NV: a device's number among the cards that CUDA_VISIBLE_DEVICES leaves."""
MAX_DEVICES = 64


def first_visible_card() -> int | None:
    """Its index as MUJOCO_EGL_DEVICE_ID takes it. None if EGL knows no such card."""
    child = subprocess.run([sys.executable, "-I", __file__], capture_output=True, text=True)
    answer = child.stdout.strip()
    return int(answer) if answer.isdigit() else None


def _ask_the_driver() -> int | None:
    address_of = ctypes.CDLL("libEGL.so.1").eglGetProcAddress
    address_of.restype = ctypes.c_void_p
    pointer, number = ctypes.c_void_p, ctypes.c_int
    list_devices = ctypes.CFUNCTYPE(number, number, pointer, pointer)(address_of(b"eglQueryDevicesEXT"))
    query = ctypes.CFUNCTYPE(number, pointer, number, pointer)(address_of(b"eglQueryDeviceAttribEXT"))

    devices, count = (pointer * MAX_DEVICES)(), number()
    list_devices(MAX_DEVICES, devices, ctypes.byref(count))
    for index in range(count.value):
        card = ctypes.c_ssize_t()
        if query(devices[index], CUDA_DEVICE, ctypes.byref(card)) and card.value == 0:
            return index
    return None


if __name__ == "__main__":
    print(_ask_the_driver())
