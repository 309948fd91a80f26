"""Shortens the wait for numba on a new install, by sparing it two kinds of needless work."""

import gc
from typing import Any

from numba.core import event
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler


class _Inlined(JITCodeLibrary):  # type: ignore[misc]
    """numba would optimise a subkernel and make its machine code, and then do both again in each caller."""

    def _optimize_functions(self, module: Any) -> None:
        module.data_layout = self._codegen._data_layout

    def _optimize_final_module(self) -> None:
        """Callers link a copy. The original's functions become private, and so are dropped as unused."""
        self._shared_module = self._final_module.clone()
        for function in self._final_module.functions:
            if not function.is_declaration:
                self._shared_module.get_function(function.name).linkage = "linkonce_odr"
                function.linkage = "internal"
        super()._optimize_final_module()


class SubkernelCompiler(Compiler):  # type: ignore[misc]
    def define_pipelines(self) -> Any:
        self.state.library = _Inlined(self.state.targetctx.codegen(), self.state.func_id.func_qualname)
        return super().define_pipelines()


class _PausingCollector(event.Listener):  # type: ignore[misc]
    """Compiling makes so many objects that Python would keep searching all that it has for garbage.

    Compilations nest, and numba runs them one thread at a time.
    """

    def __init__(self) -> None:
        self._were_collecting: list[bool] = []

    def on_start(self, _: object) -> None:
        self._were_collecting.append(gc.isenabled())
        gc.disable()

    def on_end(self, _: object) -> None:
        if self._were_collecting and self._were_collecting.pop():
            gc.enable()


event.register("numba:compile", _PausingCollector())
