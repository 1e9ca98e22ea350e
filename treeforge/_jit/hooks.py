"""What this package needs of Numba beyond its public interface, checked before any of it is used.

A method that is overridden here and renamed there would otherwise just never be called.
"""

import inspect
import pkgutil

import numba

# Each name, and for a function its leading parameters.
_HOOKS = {
    "codegen:JITCodeLibrary.add_ir_module": "self ir_module",
    "codegen:JITCodeLibrary._optimize_functions": "self ll_module",
    "codegen:JITCodeLibrary._optimize_final_module": "self",
    "codegen:JITCodeLibrary._finalize_final_module": "self",
    "codegen:JITCodeLibrary._set_compiled_object": "self value",
    "codegen:JITCodeLibrary.enable_object_caching": "self",
    "codegen:JITCPUCodegen.magic_tuple": "self",
    "compiler:CompileResult._reduce": "self",
    "compiler:CompileResult._rebuild": "target_context libdata",
    "compiler:compile_extra": "typingctx targetctx func args return_type flags locals library",
    "compiler:CompilerBase.define_pipelines": "self",
    "compiler:DefaultPassBuilder.define_nopython_pipeline": "state",
    "typing.context:Context.resolve_function_type": "self func args kws",
    "typing.context:Context.resolve_value_type": "self val",
    "compiler:Flags.error_model": "",
    "compiler:Flags.forceinline": "",
    "compiler:Flags.no_compile": "",
    "compiler:Flags.no_cpython_wrapper": "",
    "compiler:Flags.nrt": "",
    "compiler:Flags.release_gil": "",
    "callconv:CPUCallConv.call_function": "self builder callee resty argtys args",
    "callconv:CPUCallConv.return_status_propagate": "self builder status",
    "callconv:CPUCallConv.return_user_exc": "self builder exc exc_args",
    "compiler_lock:global_compiler_lock": "",
    "registry:cpu_target": "",
    "runtime:rtsys": "",
}


def _is_there(name: str, parameters: list[str]) -> bool:
    try:
        hook = pkgutil.resolve_name(f"numba.core.{name}")
    except (ImportError, AttributeError):
        return False
    return not parameters or [*inspect.signature(hook).parameters][: len(parameters)] == parameters


def check_numba() -> None:
    """Refuse a Numba whose internals differ from those that kernels are built with."""
    changed = [name for name, wanted in _HOOKS.items() if not _is_there(name, wanted.split())]
    if changed:
        raise ImportError(
            f"treeforge cannot use Numba {numba.__version__}, which has changed "
            f"{', '.join(changed)}. Install a Numba in the range that treeforge declares: "
            "`pip check` names it."
        )
