"""The instruction set that kernels are compiled for.

It is a level that many CPU models share, so that a cache filled on one machine serves its fleet.
`TREEFORGE_TARGET` names another level. Numba's own `NUMBA_CPU_NAME` and `NUMBA_CPU_FEATURES` still
give an exact CPU.
"""

import functools
import os
from typing import Any, NamedTuple

from llvmlite import binding
from numba import config
from numba.core.registry import cpu_target

IS_UNCOMPILED = os.environ.get("TREEFORGE_UNCOMPILED") == "1"
"""Whether Python itself runs the kernels: see `uncompiled`."""


class Target(NamedTuple):
    """LLVM's names for an architecture, a CPU to tune for, and the features that may be used."""

    architecture: str
    cpu: str
    features: frozenset[str]


def _x86_levels() -> dict[str, Target]:
    levels, features = {}, frozenset[str]()
    for name, cpu, added in (
        ("sse2", "x86-64", "sse2"),
        ("sse4", "x86-64-v2", "cx16 popcnt sahf sse3 sse4.1 sse4.2 ssse3"),
        ("avx2", "x86-64-v3", "avx avx2 bmi bmi2 f16c fma lzcnt movbe xsave"),
        ("avx512", "x86-64-v4", "avx512bw avx512cd avx512dq avx512f avx512vl"),
        ("avx512-vbmi2", "x86-64-v4", "avx512bitalg avx512vbmi avx512vbmi2 avx512vpopcntdq gfni"),
    ):
        features |= set(added.split())
        levels[name] = Target("x86_64", cpu, features)
    return levels


# Kernels have vectors of fixed lengths, for which LLVM takes NEON's instructions even beside SVE.
# So no machine is given "sve" unasked.
LEVELS = _x86_levels() | {
    "sve": Target("aarch64", "neoverse-v1", frozenset({"neon", "sve"})),
    "neon": Target("aarch64", "generic", frozenset({"neon"})),
}


def level_of(machine: Target) -> Target:
    """The best level that a machine can run; on another architecture, the machine itself."""
    runnable = [level for level in LEVELS.values() if _can_run(machine, level)]
    return runnable[-1] if runnable else machine


def _can_run(machine: Target, level: Target) -> bool:
    return level.architecture == machine.architecture and level.features <= machine.features


@functools.cache
def _machine() -> Target:
    triple, cpu, flags = cpu_target.target_context.codegen().magic_tuple()
    architecture = triple.partition("-")[0].replace("arm64", "aarch64")
    features = {flag[1:] for flag in flags.split(",") if flag.startswith("+")}
    # Some systems list no features, but these are part of the architecture.
    features |= {"aarch64": {"neon"}, "x86_64": {"sse2"}}.get(architecture, set())
    return Target(architecture, cpu, frozenset(features))


@functools.cache
def chosen() -> Target:
    """What this process compiles for."""
    if name := os.environ.get("TREEFORGE_TARGET"):
        if name not in LEVELS:
            raise ValueError(f"TREEFORGE_TARGET must be one of {', '.join(LEVELS)}, not {name!r}")
        return LEVELS[name]
    return _machine() if config.CPU_NAME else level_of(_machine())


def has(feature: str) -> bool:
    """Whether kernels may use a feature, by LLVM's name for it: "avx2", "avx512f", "neon"."""
    return feature in chosen().features


def check_runnable() -> None:
    """Refuse to run code that was compiled for other machines."""
    if not _can_run(_machine(), chosen()):
        raise RuntimeError(
            f"This CPU cannot run the code of TREEFORGE_TARGET={os.environ['TREEFORGE_TARGET']}. "
            "Set that variable for `treeforge warmup` alone."
        )


@functools.cache
def triple() -> str:
    """LLVM's name for the chosen architecture under this operating system."""
    own = binding.get_process_triple()
    if chosen().architecture == _machine().architecture:
        return own
    return f"{chosen().architecture}-{own.partition('-')[2]}"


@functools.cache
def code_generator() -> Any:
    """LLVM's target machine, set up as Numba sets up its own for code that is loaded in place."""
    architecture, cpu, features = chosen()
    flags = [f"+{feature}" for feature in sorted(features)]
    if chosen() == _machine():  # the model may imply features that this machine has turned off
        flags = cpu_target.target_context.codegen().magic_tuple()[2].split(",")
    if architecture != _machine().architecture:
        binding.initialize_all_targets()
        binding.initialize_all_asmprinters()
    relocation = {"x86_64": "static", "powerpc64le": "pic"}.get(architecture, "default")
    return binding.Target.from_triple(triple()).create_target_machine(
        cpu, ",".join(flags), opt=3, reloc=relocation, codemodel="jitdefault", jit=True
    )
