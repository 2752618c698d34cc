"""CPU loops that Numba compiles once, and that run afterwards without it.

This is used instead of Numba's own cache, because importing Numba and loading a function from that cache
takes 0.7 s in every process, which is longer than many whole runs. Here the machine code is cached, and
llvmlite alone loads it. A loop takes arrays as plain pointers. It cannot allocate memory or raise.
"""

import ctypes
import threading
from collections import Counter
from collections.abc import Callable
from functools import cache
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import llvmlite
import numpy as np
from llvmlite import binding

from gpuproc.core.cache import cached_code, find_code

# NumPy takes about a tenth of a second for this many elements, and Numba over a second to compile anything.
MOST_ELEMENTS_BY_NUMPY = 1 << 23

_SCALARS: dict[Any, Any] = {int: ctypes.c_int64, float: ctypes.c_double}
# An array's first field points to its data. `array.ctypes` finds the same, several times more slowly.
_DATA_OFFSET = object.__basicsize__
_pointer_at = ctypes.c_void_p.from_address
_loading = threading.Lock()


class Loop:
    """A compiled function, with one version for each set of constants and argument types.

    `factory` names a function in `module` that takes the constants and returns the function to compile.
    The module is imported only if the code is not cached, which saves Numba's start of 0.7 s.

    `by_numpy` takes the same arguments as a call, and gives the same bytes. While a version is not cached,
    it does that version's first small images, so that a small run never waits for Numba.
    """

    def __init__(self, module: str, factory: str, by_numpy: Callable[..., None] | None = None) -> None:
        self._module, self._factory, self._by_numpy = module, factory, by_numpy
        self._loaded: dict[tuple[Any, ...], tuple[Callable[..., None], Any]] = {}
        self._elements: Counter[tuple[Any, ...]] = Counter()

    def __call__(self, constants: tuple[int, ...], *arguments: Any) -> None:
        """Arguments are C-contiguous arrays, ints and floats. The GIL is released during the call."""
        kinds, values = [], []
        for each in arguments:
            is_array = isinstance(each, np.ndarray)
            kinds.append(each.dtype if is_array else type(each))
            values.append(_pointer_at(id(each) + _DATA_OFFSET) if is_array else each)
        if (version := (constants, tuple(kinds))) not in self._loaded:
            identity = self._identity(version)
            self._elements[version] += sum(np.size(each) for each in arguments)
            is_little = self._elements[version] <= MOST_ELEMENTS_BY_NUMPY
            if self._by_numpy and is_little and find_code(identity) is None:
                return self._by_numpy(constants, *arguments)
            with _loading:
                if version not in self._loaded:
                    self._loaded[version] = self._load(identity, *version)
        self._loaded[version][0](*values)

    def _identity(self, version: tuple[Any, ...]) -> object:
        spec = find_spec(self._module)
        assert spec is not None and spec.origin is not None
        shared = [Path(__file__).with_name(name) for name in ("intrinsics.py", "vectors.py")]
        sources = [path.read_bytes() for path in (Path(spec.origin), *shared)]
        return sources, self._factory, version, _processor(), llvmlite.__version__

    def _load(
        self, identity: object, constants: tuple[int, ...], kinds: tuple[Any, ...]
    ) -> tuple[Callable[..., None], Any]:
        """The function, and the engine that keeps its code in memory."""
        name, code = cached_code(identity, lambda: self._compile(constants, kinds))
        engine = binding.create_mcjit_compiler(binding.parse_assembly(""), _target_machine())
        engine.add_object_file(binding.ObjectFileRef.from_data(code))
        engine.finalize_object()
        prototype = ctypes.CFUNCTYPE(
            None, *[ctypes.c_void_p if isinstance(kind, np.dtype) else _SCALARS[kind] for kind in kinds]
        )
        return prototype(engine.get_function_address(name)), engine

    def _compile(self, constants: tuple[int, ...], kinds: tuple[Any, ...]) -> tuple[str, bytes]:
        import numba
        from numba.core.compiler_lock import global_compiler_lock

        types = [
            numba.types.CPointer(numba.from_dtype(kind))
            if isinstance(kind, np.dtype)
            else numba.typeof(kind())
            for kind in kinds
        ]
        function = getattr(import_module(self._module), self._factory)(*constants)
        with global_compiler_lock:
            compiled = numba.cfunc(numba.void(*types), error_model="numpy")(function)
            module = binding.parse_assembly(compiled.inspect_llvm())
            _drop_dead_code(module, compiled.native_name)
            declared = [each.name for each in module.functions if each.is_declaration]
            if needs := [name for name in declared if not name.startswith("llvm.")]:
                raise TypeError(f"{self._factory} allocates or raises: it calls {', '.join(needs)}")
            return compiled.native_name, _target_machine().emit_object(module)


def _drop_dead_code(module: Any, entry: str) -> None:
    """Numba's entry reports exceptions to Python. LLVM removes that code if the loop raises none."""
    for function in module.functions:
        if not function.is_declaration and function.name != entry:
            function.linkage = "internal"
    passes = binding.create_new_module_pass_manager()
    passes.add_ipsccp_pass()
    passes.add_simplify_cfg_pass()
    passes.add_global_dead_code_eliminate_pass()
    passes.run(module, binding.create_pass_builder(_target_machine(), binding.PipelineTuningOptions()))


@cache
def _processor() -> tuple[str, str]:
    features = binding.get_host_cpu_features().flatten()
    # AVX-512 lowers the clock of many CPUs, which slows the codecs more than it speeds up a loop.
    if "+avx512f" in features:
        features += ",-avx512f"
    return binding.get_host_cpu_name(), features


def _target_machine() -> Any:
    binding.initialize_native_target()
    binding.initialize_native_asmprinter()
    name, features = _processor()
    target = binding.Target.from_triple(binding.get_process_triple())
    return target.create_target_machine(cpu=name, features=features, opt=3, jit=True)
