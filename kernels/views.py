"""How a kernel sees a table while it is traced: `table[n].field` reads that field, and can be assigned to."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from crushform_gpu.kernels.internals import Place, Traced, assign, at, expression, hold, is_vector, make_vector, ti
from crushform_gpu.kernels.records import Field, Record
from crushform_gpu.kernels.runtime import MOST_WORDS

BLOCK_ROWS = 32  # of a table that is stored by column
LANES = 16  # of a SIMD vector


def _place(field: Field, words: list[Any], is_constant: bool) -> Place:
    kind = ti.f32 if field.dtype == "f4" else ti.i32

    def store(value: Any) -> None:
        assert not is_constant, "a kernel wrote to a constant"
        values = hold(value) if is_vector(value) or len(words) > 1 else value
        assert not is_vector(values) or values.get_shape() == (len(words),), "a value is not as wide as its field"
        for n, word in enumerate(words):
            part = ti.cast(at(values, n) if is_vector(values) else expression(values), kind)
            assign(word, ti.bit_cast(part, ti.i32) if field.dtype == "f4" else part)

    parts = [ti.bit_cast(word, ti.f32) for word in words] if field.dtype == "f4" else words
    return Place(parts[0] if len(parts) == 1 else make_vector(parts), store)


class Row(Traced):
    def __init__(self, array: Any, record: type[Record], first: Any, stride: int, is_constant: bool) -> None:
        self._array, self._record, self._first, self._stride = array, record, first, stride
        self._is_constant = is_constant

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        field = self._record.fields[name]
        words = [at(self._array, self._first + (field.first + n) * self._stride) for n in range(field.width)]
        return _place(field, words, self._is_constant)


class Values(Traced):
    """Named variables, which a kernel passes on as one."""

    def __init__(self, **values: Any) -> None:
        vars(self).update({name: hold(value) for name, value in values.items()})

    def __getattr__(self, name: str) -> Any:
        raise AttributeError(name)

    if TYPE_CHECKING:  # a kernel assigns to the variable, and not to the attribute

        def __setattr__(self, name: str, value: Any) -> None: ...


def copy_fields(record: type[Record], source: Row | Values, target: Row) -> None:
    for name in record.fields:
        assign(getattr(target, name), getattr(source, name))


class TableView(Traced):
    def __init__(
        self, element: type[Record] | Field, by_column: bool, is_constant: bool, declare: Callable[[str], Any]
    ) -> None:
        self._element, self._by_column, self._is_constant, self._declare = element, by_column, is_constant, declare

    def __getitem__(self, row: Any) -> Any:
        # The mask tells LLVM that adding a field's offset cannot overflow, so that it folds into the address.
        element, array, mask = self._element, self._declare("words"), MOST_WORDS - 1
        if isinstance(element, Field):
            first = row if element.width == 1 else hold((row * element.width) & mask)
            return _place(
                element, [at(array, first + n if n else first) for n in range(element.width)], self._is_constant
            )
        if isinstance(row, int) and not row:
            return Row(array, element, 0, BLOCK_ROWS if self._by_column else 1, self._is_constant)
        if self._by_column:
            held = hold(row)
            first = (held & -BLOCK_ROWS) * element.words + (held & (BLOCK_ROWS - 1))
            return Row(array, element, hold(first & mask), BLOCK_ROWS, self._is_constant)
        return Row(array, element, hold((row * element.words) & mask), 1, self._is_constant)

    @property
    def rows(self) -> Any:
        """How many there is room for."""
        return self._declare("rows")

    @property
    def vectors(self) -> Any:
        """The same memory as float vectors of LANES, for a SIMD kernel."""
        return self._declare("vectors")
