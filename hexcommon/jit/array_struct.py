"""A struct of named arrays that compiled code receives as one pointer.

Numba passes a tuple of arrays as seven words per array, at every call, and unboxes it again at every call from
Python. Numba's own `structref` avoids that, but needs reference counts, which slow down the engine's loops.
`python -m benchmarks.array_struct` measures all three.

The pointer leads to a table with each field's address and, after an array's address, its shape. The Python object
owns the table and the arrays, so compiled code must not keep the pointer after the call returns.
"""

from dataclasses import dataclass, fields
from functools import cache, cached_property
from typing import Any, dataclass_transform

import numpy as np
from numba import from_dtype, types
from numba.core import cgutils
from numba.core.typing.templates import AttributeTemplate
from numba.extending import NativeValue, infer_getattr, lower_getattr_generic, models, register_model, unbox


@dataclass_transform(frozen_default=True)
class ArrayStruct:
    """The base of frozen dataclasses whose fields are C-contiguous arrays, other ArrayStructs, or None."""

    def __init_subclass__(cls) -> None:
        dataclass(frozen=True, eq=False)(cls)

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            if isinstance(value, np.ndarray) and not value.flags.c_contiguous:
                raise ValueError(
                    f"{type(self).__name__}.{name} must be C-contiguous, got strides {value.strides}."
                )

    def __getstate__(self) -> dict[str, Any]:
        """Return the fields without the cached addresses, which are invalid in a copy."""
        return {field.name: getattr(self, field.name) for field in fields(self)}  # type: ignore[arg-type]

    @cached_property
    def _pointer_table(self) -> np.ndarray:
        words: list[int] = []
        for value in self.__getstate__().values():
            if isinstance(value, np.ndarray):
                words += [value.ctypes.data, *value.shape]
            else:
                words.append(0 if value is None else value._address)
        return np.array(words, np.intp)

    @cached_property
    def _address(self) -> int:
        return self._pointer_table.ctypes.data

    @cached_property
    def _numba_type_(self) -> ArrayStructType:
        field_types = tuple((name, _get_numba_type(value)) for name, value in self.__getstate__().items())
        return _get_struct_type(type(self).__name__, field_types)


class ArrayStructType(types.Type):
    """The Numba type of an ArrayStruct. The fields that are None are part of it, so their branches are pruned."""

    def __init__(self, class_name: str, field_types: tuple[tuple[str, Any], ...]) -> None:
        self.field_types = dict(field_types)
        none_fields = [name for name, field_type in field_types if field_type == types.none]
        super().__init__("_".join([class_name, *none_fields]))

    @property
    def key(self) -> Any:
        return self.name, *self.field_types.items()

    def get_table_offset(self, field_name: str) -> int:
        """Return the index of the address of `field_name` in the pointer table."""
        field_index = list(self.field_types).index(field_name)
        preceding_types = list(self.field_types.values())[:field_index]
        return sum(1 + getattr(field_type, "ndim", 0) for field_type in preceding_types)


_get_struct_type = cache(ArrayStructType)


def _get_numba_type(value: Any) -> Any:
    if isinstance(value, np.ndarray):
        return _get_array_type(value.dtype, value.ndim)
    return types.none if value is None else value._numba_type_


@cache
def _get_array_type(dtype: np.dtype, dimension_count: int) -> Any:
    return types.Array(from_dtype(dtype), dimension_count, "C")


register_model(ArrayStructType)(models.OpaqueModel)


@unbox(ArrayStructType)
def _unbox_struct(struct_type: ArrayStructType, struct_object: Any, unboxer: Any) -> Any:
    address = unboxer.pyapi.object_getattr_string(struct_object, "_address")
    pointer = unboxer.pyapi.long_as_voidptr(address)
    unboxer.pyapi.decref(address)
    return NativeValue(pointer)


@infer_getattr
class _FieldTemplate(AttributeTemplate):
    key = ArrayStructType

    def generic_resolve(self, struct_type: ArrayStructType, name: str) -> Any:  # type: ignore[override]
        return struct_type.field_types.get(name)


@lower_getattr_generic(ArrayStructType)
def _lower_field(context: Any, builder: Any, struct_type: ArrayStructType, table: Any, name: str) -> Any:
    """Generate the code that reads the field `name` from the pointer `table`."""
    field_type = struct_type.field_types[name]
    table_offset = struct_type.get_table_offset(name)

    def load_word(index: int, llvm_type: Any) -> Any:
        address = cgutils.gep_inbounds(
            builder, builder.bitcast(table, llvm_type.as_pointer()), table_offset + index
        )
        word = builder.load(address)
        # The table never changes, so LLVM may move the load out of loops.
        word.set_metadata("invariant.load", builder.module.add_metadata([]))
        return word

    if not isinstance(field_type, types.Array):
        return load_word(0, cgutils.voidptr_t)
    item_type = context.get_data_type(field_type.dtype)
    shape = [load_word(1 + axis, cgutils.intp_t) for axis in range(field_type.ndim)]
    strides = [cgutils.intp_t(context.get_abi_sizeof(item_type))]
    for length in reversed(shape[1:]):
        strides.insert(0, builder.mul(strides[0], length))
    array = context.make_array(field_type)(context, builder)
    data = load_word(0, item_type.as_pointer())
    context.populate_array(array, data=data, shape=shape, strides=strides, itemsize=strides[-1], meminfo=None)
    return array._getvalue()
