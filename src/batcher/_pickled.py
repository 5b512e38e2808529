"""The one table of the names that a pickle may hold, and where each thing lives today.

A pickle names a thing by its key here, and never by its module. So code can be moved or renamed by
changing a value. Every later release loads earlier pickles, so a key is never changed or removed.
"""

from __future__ import annotations

import sys
from importlib import import_module
from typing import Any

STAGES = {
    "AsTorch": "_stages.transform.torch.AsTorch",
    "Batch": "_stages.batching.batch.Batch",
    "BatchByLength": "_stages.sequences.by_length.BatchByLength",
    "BlockShuffle": "_stages.order.shuffle.BlockShuffle",
    "BufferedShuffle": "_stages.order.shuffle.BufferedShuffle",
    "Cache": "_stages.sources.cache.Cache",
    "Cast": "_stages.transform.cast.Cast",
    "CheckShapes": "_stages.transform.shapes.CheckShapes",
    "CollatedBatch": "_stages.batching.collated_batch.CollatedBatch",
    "Concatenate": "_stages.combine.concatenate.Concatenate",
    "Distribute": "_stages.batching.distribute.Distribute",
    "Filter": "_stages.order.filter.Filter",
    "FromGenerator": "_stages.sources.generator.FromGenerator",
    "FromSequence": "_stages.sources.sequence.FromSequence",
    "FromTable": "_stages.sources.table.FromTable",
    "FullShuffle": "_stages.order.shuffle.FullShuffle",
    "LazySlices": "_stages.sources.lazy.LazySlices",
    "Map": "_stages.transform.map.Map",
    "MapImages": "_stages.images.map_images.MapImages",
    "Mix": "_stages.combine.mix.Mix",
    "PackSplit": "_stages.sequences.pack_split.PackSplit",
    "PackWhole": "_stages.sequences.pack.PackWhole",
    "PaddedBatch": "_stages.batching.padded_batch.PaddedBatch",
    "Part": "_stages.order.split.Part",
    "Prefetch": "_stages.transform.prefetch.Prefetch",
    "RandomMap": "_stages.transform.map.RandomMap",
    "Range": "_stages.sources.slices.Range",
    "ReadImageFolder": "_stages.sources.image_folder.ReadImageFolder",
    "ReadIndexed": "_stages.sources.read.ReadIndexed",
    "ReadLazily": "_stages.sources.read.ReadLazily",
    "ReadPaths": "_stages.sources.read_paths.ReadPaths",
    "ReadStream": "_stages.sources.read.ReadStream",
    "Repeat": "_stages.order.repeat.Repeat",
    "Sample": "_stages.order.sample.Sample",
    "Select": "_stages.order.select.Select",
    "Shard": "_stages.order.subset.Shard",
    "Skip": "_stages.order.subset.Skip",
    "SkipFailed": "_stages.order.skip_failed.SkipFailed",
    "Slices": "_stages.sources.slices.Slices",
    "Take": "_stages.order.subset.Take",
    "Unbatch": "_stages.batching.unbatch.Unbatch",
    "Unwrap": "_stages.transform.unwrap.Unwrap",
    "Windows": "_stages.sequences.windows.Windows",
    "Zip": "_stages.combine.zip.Zip",
}

READERS = {
    "read_csv": "_io.csv.reader.CsvReader",
    "read_fixed_length": "_io.fixed_length.FixedLengthReader",
    "read_jsonl": "_io.jsonl.reader.JsonLinesReader",
    "read_lines": "_io.lines.LinesReader",
    "read_npy": "_io.npy.NpyReader",
    "read_parquet": "_io.parquet.reader.ParquetReader",
    "read_tar": "_io.tar.reader.TarReader",
    "read_tfrecord": "_io.tfrecord.reader.TFRecordReader",
}

IMAGE_STEPS = {
    "CenterCrop": "_images.steps.CenterCrop",
    "ChannelsFirst": "_images.steps.ChannelsFirst",
    "Decode": "_images.steps.Decode",
    "Normalize": "_images.steps.Normalize",
    "RandomCrop": "_images.steps.RandomCrop",
    "RandomHorizontalFlip": "_images.steps.RandomHorizontalFlip",
    "RandomResizedCrop": "_images.steps.RandomResizedCrop",
    "RandomVerticalFlip": "_images.steps.RandomVerticalFlip",
    "Resize": "_images.steps.Resize",
}

OTHERS = {
    "Counter": "_loops.tracker.EpochCounter",
    "FixedLenFeature": "_io.tfrecord.features.FixedLenFeature",
    "Mark": "_runtime.marks.Mark",
    "Position": "_loops.tracker.Position",
    "RawFeature": "_io.tfrecord.features.RawFeature",
    "Seed": "_values.seeds.Seed",
    "Tracker": "_loops.tracker.Tracker",
    "VarLenFeature": "_io.tfrecord.features.VarLenFeature",
    "reopen": "_columns.memmap.reopen",
    "reopen_hdf5": "_io.arrays.hdf5.reopen",
    "restore": "_loops.pickling.restore",
    "unpack_frame": "_io.frames.pickling.unpack_frame",
    "with_overlap": "_columns.overlap.with_overlap",
}

_PLACES = STAGES | READERS | IMAGE_STEPS | OTHERS
_NAMES = {f"batcher.{place}": name for name, place in _PLACES.items()}

# Pickles of format 1 look for the names above in these modules, so each is an alias of this one.
FORMAT_1_MODULES = (
    "batcher.columns",
    "batcher.columns.memmap",
    "batcher.columns.overlap",
    "batcher.epochs",
    "batcher.loop",
    "batcher.pickling",
    "batcher.readers",
    "batcher.readers.features",
    "batcher.seeds",
)
sys.modules.update(dict.fromkeys(FORMAT_1_MODULES, sys.modules[__name__]))


def find(name: str) -> Any:
    """The class or function that a pickle calls `name`. Its module is imported only now."""
    if name not in _PLACES:
        raise ValueError(f"this release has no {name}, which the pickle needs; upgrade batcher")
    module, _, attribute = _PLACES[name].rpartition(".")
    return getattr(import_module(f"batcher.{module}"), attribute)


def name_of(thing: Any) -> str:
    """What a pickle calls a class or a function."""
    place = f"{thing.__module__}.{thing.__qualname__}"
    if place not in _NAMES:
        raise TypeError(f"{place} cannot be pickled until batcher/_pickled.py lists it")
    return _NAMES[place]


class ByName:
    """Stands for a class or a function in the result of `__reduce__`, and is pickled by name.

    A user's subclass is not in the table, so `ByName.of` leaves it to be pickled as usual.
    """

    def __init__(self, name: str) -> None:
        self.name = name

    @staticmethod
    def of(thing: Any) -> Any:
        return ByName(name_of(thing)) if thing.__module__.startswith("batcher.") else thing

    def __call__(self, *arguments: Any) -> Any:
        return find(self.name)(*arguments)

    def __reduce__(self) -> tuple[Any, ...]:
        return find, (self.name,)


def __getattr__(name: str) -> Any:
    if name not in OTHERS:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return find(name)
