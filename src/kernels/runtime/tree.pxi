from cpython.tuple cimport PyTuple_New, PyTuple_SET_ITEM


@cython.internal
cdef class Leaves:
    """Supplies the leaves of a tree, left to right."""

    cdef object next_leaf(self):
        return None


@cython.final
@cython.internal
cdef class GivenLeaves(Leaves):
    cdef object remaining

    cdef object next_leaf(self):
        return next(self.remaining)


@cython.final
cdef class Tree:
    """The nesting of an element. With no arguments, a leaf.

    `children` are put in a dict if there are `keys`, and in a tuple otherwise. `maker`, if there
    is one, is called with that dict, or with the tuple's items.
    """

    cdef readonly tuple children, keys
    cdef readonly object maker
    cdef readonly int64_t leaf_count

    def __cinit__(self, tuple children=None, tuple keys=None, maker=None):
        if keys is not None and len(keys) != len(children):
            raise ValueError("a tree needs one key for each child")
        self.children, self.keys, self.maker = children, keys, maker
        self.leaf_count = children is None
        for child in children or ():
            self.leaf_count += (<Tree?>child).leaf_count

    def __eq__(self, other):
        if not isinstance(other, Tree):
            return NotImplemented
        return (self.children, self.keys, self.maker) == (other.children, other.keys, other.maker)

    def __hash__(self):
        return hash((self.children, self.keys, self.maker))

    cdef object assemble(self, Leaves leaves):
        cdef Py_ssize_t i
        if self.children is None:
            return leaves.next_leaf()
        if self.keys is not None:
            named = {}
            for i in range(len(self.keys)):
                named[self.keys[i]] = (<Tree>self.children[i]).assemble(leaves)
            return named if self.maker is None else self.maker(named)
        items = PyTuple_New(len(self.children))
        for i in range(len(self.children)):
            item = (<Tree>self.children[i]).assemble(leaves)
            Py_INCREF(item)  # the tuple steals this reference
            PyTuple_SET_ITEM(items, i, item)
        return items if self.maker is None else self.maker(*items)

    def build(self, leaves):
        """The element that has these leaves."""
        cdef GivenLeaves given = GivenLeaves.__new__(GivenLeaves)
        given.remaining = iter(leaves)
        return self.assemble(given)

    cdef bint scatter(self, element, list columns, Py_ssize_t first, tuple nested) except -1:
        """Append the leaves of `element` to `columns[first:]`. False if its nesting differs."""
        cdef Py_ssize_t i
        cdef Tree child
        if self.children is None:
            (<list>columns[first]).append(element)
            if isinstance(element, cnp.ndarray) or type(element) in IMMUTABLE:
                return True
            # A scipy DOK matrix is a dict, but counts as a leaf.
            return not isinstance(element, nested) or hasattr(element, "tocsr")
        if self.keys is None and not isinstance(element, tuple):
            return False
        if self.keys is not None and not (isinstance(element, nested) and hasattr(element, "keys")):
            return False
        if len(element) != len(self.children):
            return False
        for i in range(len(self.children)):
            child = <Tree>self.children[i]
            key = i if self.keys is None else self.keys[i]
            if self.keys is not None and key not in element:
                return False
            if not child.scatter(element[key], columns, first, nested):
                return False
            first += child.leaf_count
        return True

    def transpose(self, list elements not None, tuple nested not None):
        """A list of values for each leaf, and the number of leading `elements` that fit.

        It stops at the first element that is nested differently from this tree. `nested` holds the
        types that are not leaves.
        """
        cdef list columns = [[] for _ in range(self.leaf_count)]
        cdef Py_ssize_t fitting = 0
        for element in elements:
            if not self.scatter(element, columns, 0, nested):
                break
            fitting += 1
        return columns, fitting
