"""Names that are equal across builds, and the rules that need no compiler."""

import pytest

from ckflow.profiling.elf.names import module_name, readable, source_name, whole_function
from ckflow.profiling.machines import ARM, read_registers, register_mask
from ckflow.profiling.symbols import Mapping
from ckflow.schema.profile import UNKNOWN_CALLER, UNRESOLVED, Frame
from ckflow.util.errors import CkflowError
from tests.helpers.symbols import read_samples


@pytest.mark.parametrize(
    ("symbol", "name"),
    [
        ("sum.constprop.0.isra.0", "sum"),
        ("sum.part.12.cold", "sum"),
        ("sum.lto_priv.3", "sum"),
        ("sum.llvm.9183726450", "sum"),
        ("sum._omp_fn.1", "sum"),
        ("sum.avx2", "sum.avx2"),
        ("memcpy@@GLIBC_2.14", "memcpy"),
        ("_Z3sumPKdm.cold.1", "sum(double const*, unsigned long)"),
        ("_ZN4core3fmt5write17h0123456789abcdefE.llvm.77", "core::fmt::write"),
        ("_RNvCs15kBYyAo9fc_7mycrate7example", "mycrate::example"),
        ("i", "i"),
        ("_Znot_mangled", "_Znot_mangled"),
    ],
)
def test_a_copy_has_the_name_of_its_function(symbol, name):
    assert readable(whole_function(symbol)) == name


def test_rust_names_do_not_depend_on_the_release_of_pydemumble(monkeypatch):
    # What 0.1.3 gives, which is installed from Python 3.12 on.
    monkeypatch.setattr("ckflow.profiling.elf.names.demangle", lambda symbol: "core::fmt::write::h0123456789abcdef")
    assert readable("_ZN4core3fmt5write17h0123456789abcdefE") == "core::fmt::write"


def test_modules_and_sources_hold_no_folder_version_or_hash():
    paths = ["/b/1f/libz.so.1.2.13", "/lib/libc.so.6", "/t/deps/sort-0123456789abcdef", "/tmp/a.out (deleted)"]
    assert [module_name(path) for path in paths] == ["libz.so.1", "libc.so.6", "sort", "a.out"]
    files = ["../src/util.c", "<artificial>", "sort.a1b2c3d4e5f60718-cgu.0", "ccXyz.ltrans0.o"]
    assert [source_name(file) for file in files] == ["util.c", "", "", ""]


def test_registers_follow_the_kernels_numbers():
    # From arch/*/include/uapi/asm/perf_regs.h. x86-64 refuses the bits of its segment registers.
    assert [register_mask(each) for each in ("x86_64", "aarch64", "armv7l")] == [0xFF01FF, 2**33 - 1, 0xFFFF]
    cpu, registers = read_registers("aarch64", range(100, 133), is_32_bit=True)
    assert (cpu, registers[13], registers[14], registers[15]) == (ARM, 113, 114, 132)
    with pytest.raises(CkflowError, match="riscv64"):
        register_mask("riscv64")


def sample_at(address):
    return [0] * 8 + [address] + [0] * 8, bytes(64)


@pytest.mark.parametrize(
    ("path", "module", "advice"),
    [
        ("//anon", "[anonymous]", "JIT"),
        ("/memfd:code (deleted)", "[anonymous]", "JIT"),
        ("/no/such/program", "program", "could not be read after the run"),
        (__file__, "test_function_names.py", "is not the ELF file that ran"),
    ],
)
def test_code_with_no_name_is_reported_with_its_share_and_cause(path, module, advice):
    mappings = [Mapping(0x1000, 0x3000, 0, path), Mapping(0x2000, 0x3000, 0, "[vsyscall]")]
    stacks, warnings = read_samples("x86_64", mappings, [sample_at(0x1800), *[sample_at(0x2800)] * 3])
    assert stacks[0] == (UNKNOWN_CALLER, Frame(UNRESOLVED, module, is_unresolved=True))
    assert stacks[1] == (UNKNOWN_CALLER, Frame("[vsyscall]"))
    assert warnings[0].startswith(f"unresolved: 25.0% of the time has no function's name, in {module}")
    assert advice in warnings[0]
    assert not any("-g" in warning for warning in warnings)
