"""A driver that says, as NVIDIA's can, that no kernel takes more than 256 work-items."""

import dataclasses
import subprocess

import msgspec
import numpy as np
import pytest

from ckflow.hooks import Unsupported
from ckflow.opencl.plan import Plan
from tests.support import tool

#: Oclgrind's driver, with other answers in two slots of its dispatch table.
DRIVER = """
#include <dlfcn.h>
#include <stdio.h>
static int (*device_info)(void *, unsigned, size_t, void *, size_t *);
static int (*kernel_info)(void *, void *, unsigned, size_t, void *, size_t *);

static int with_vendor(void *device, unsigned query, size_t size, void *value, size_t *used) {
    int code = device_info(device, query, size, value, used);
    if (query == 0x102C && value) snprintf(value, size, VENDOR);
    return code;
}
static int with_limit(void *kernel, void *device, unsigned query, size_t size, void *value, size_t *used) {
    int code = kernel_info(kernel, device, query, size, value, used);
    if (query == 0x11B0) *(size_t *)value = 256;
    return code;
}
void *clGetExtensionFunctionAddress(const char *name) {
    void *(*find)(const char *) = dlsym(dlopen(REAL, RTLD_NOW), "clGetExtensionFunctionAddress");
    int (*list)(unsigned, void ****, unsigned *) = find("clIcdGetPlatformIDsKHR");
    void ***platform;
    unsigned count;
    list(1, &platform, &count);
    if (!device_info) device_info = (*platform)[3], kernel_info = (*platform)[40];
    (*platform)[3] = with_vendor, (*platform)[40] = with_limit;
    return find(name);
}
"""
REQUIRED = "__attribute__((reqd_work_group_size(512, 1, 1)))"


@pytest.mark.parametrize(
    ("vendor", "attribute", "runs"), [("NVIDIA", REQUIRED, True), ("NVIDIA", "", False), ("ARM", REQUIRED, False)]
)
def test_only_a_size_that_nvidia_built_for_passes_the_limit(oclgrind, tmp_path, vendor, attribute, runs):
    library, real = tmp_path / "libdriver.so", oclgrind.offer.env.path
    macros = [f'-DVENDOR="{vendor}"', f'-DREAL="{real}"']
    command = [tool("gcc"), "-shared", "-fPIC", *macros, "-xc", "-", "-ldl", "-o", library]
    subprocess.run(command, input=DRIVER, text=True, check=True)
    oclgrind.offer = dataclasses.replace(
        oclgrind.offer, env=msgspec.structs.replace(oclgrind.offer.env, path=str(library))
    )
    plan = Plan(oclgrind.device)
    out = plan.buffer(4 * 512)
    source = f"kernel {attribute} void count(global int *out) {{ out[get_global_id(0)] = get_local_id(0); }}"
    plan.run([plan.kernel(source, "count", [out], [512], [512])])
    plan.expect("the ids", out, np.arange(512, dtype=np.int32), tolerance=0)
    if runs:
        assert len(oclgrind.execute(plan).errors) == 1
    else:
        with pytest.raises(Unsupported, match="limit of 256"):
            oclgrind.execute(plan)
