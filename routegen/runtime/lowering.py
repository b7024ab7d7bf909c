"""A shorter way through LLVM than Numba's own, which about halves the time that compiling takes.

Numba treats a helper as a program of its own: it optimises it three times and makes machine code of it, although only
the copies inside kernels ever run. Here each kernel is optimised once, with its helpers inlined. Like `kernel_cache`,
this uses private parts of Numba, and it changes nothing for other code in the process.
"""

from types import SimpleNamespace
from typing import Any

from llvmlite import binding
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler
from numba.core.datamodel import default_manager, models
from numba.core.types.containers import NamedTuple


class _PassedWhole(models.TupleModel):  # type: ignore[misc]
    """Numba would spell out the hundreds of fields in a tuple of arrays at each call."""

    def get_argument_type(self) -> Any:
        return self.get_value_type()

    def as_argument(self, _: Any, value: Any) -> Any:
        return value

    from_argument = as_argument


def _tuple_model(manager: Any, kind: Any) -> Any:
    is_ours = kind.instance_class.__module__.startswith("routegen.")
    return (_PassedWhole if is_ours else models.TupleModel)(manager, kind)


default_manager.register(NamedTuple, _tuple_model)


class _KernelLibrary(JITCodeLibrary):  # type: ignore[misc]
    def add_ir_module(self, module: Any) -> None:
        for function in module.functions:
            if function.blocks and function.name.startswith(
                "_ZN7cpython"
            ):  # it only unpacks the arguments, once a call
                function.attributes.add("noinline")
                function.attributes.add("optnone")
        super().add_ir_module(module)

    def _optimize_functions(self, module: Any) -> None:
        """Only what shrinks the code before it is copied into its callers."""
        module.data_layout = self._codegen._data_layout
        passes = binding.create_new_module_pass_manager()
        passes.add_sroa_pass()
        passes.add_instruction_combine_pass()
        passes.add_simplify_cfg_pass()
        passes.run(module, self._codegen._pass_builder())

    def _optimize_final_module(self) -> None:
        passes, builder = self._codegen._module_pass_manager()
        passes.run(self._final_module, builder)


class _HelperLibrary(_KernelLibrary):
    codegen = SimpleNamespace(set_env=lambda *_: None)  # there is no machine code to point at its Python globals

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True


class Pipeline(Compiler):  # type: ignore[misc]
    """Numba's usual passes, which end in one of the libraries above."""

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        kind = _HelperLibrary if self.state.flags.no_cpython_wrapper else _KernelLibrary
        self.state.library = kind(self.state.targetctx.codegen(), "routegen")
        self.state.library.enable_object_caching()
