"""What the API reference needs of a docstring. Tests with and without frameworks share this."""

import doctest
import inspect
import re

import batcher

# Users call none of these, so they have no parameters to describe.
NOT_CALLED = (batcher.Dataset, batcher.DatasetIterator, batcher.DataError, batcher.OutOfRangeError)


def section(value, title):
    """The text under a numpydoc heading, in the docstring that `value` has itself."""
    pattern = rf"^{title}\n-+\n(.*?)(?=^\w[\w ]*\n-+$|\Z)"
    found = re.search(pattern, inspect.cleandoc(value.__doc__ or ""), re.MULTILINE | re.DOTALL)
    return found[1] if found else ""


def examples_of(value):
    return doctest.DocTestParser().get_examples(section(value, "Examples"))


def parameters_of(value):
    if not callable(value) or value in NOT_CALLED:
        return set()
    return set(inspect.signature(value).parameters) - {"self"}


def faults_of(value):
    """What the docstring of `value` lacks, or has too much of."""
    entries = re.findall(r"^(\S.*)\n +\S", section(value, "Parameters"), re.MULTILINE)
    described = {name.strip(" *") for entry in entries for name in entry.split(",")}
    faults = [f"{name} is not described" for name in sorted(parameters_of(value) - described)]
    faults += [f"{name} is not a parameter" for name in sorted(described - parameters_of(value))]
    if not re.match(r".+\.(\n\n|\Z)", inspect.cleandoc(value.__doc__ or "")):
        faults.append("it has no summary of one line")
    if not any(example.want for example in examples_of(value)):
        faults.append("it has no example that shows a result")
    return faults


def needs_a_framework(value):
    """Lines that need one are marked to be skipped, in modules that can be imported without it."""
    return any(doctest.SKIP in example.options for example in examples_of(value))


def failures_of(examples):
    """doctest's report on `examples`, run with nothing imported and with none skipped."""
    for example in examples:
        example.options.pop(doctest.SKIP, None)
    report = []
    test = doctest.DocTest(examples, {}, "the example", None, None, None)
    doctest.DocTestRunner(verbose=False).run(test, out=report.append)
    return "".join(report)
