"""The public interface is a promise: later releases may add to it, and change nothing in it."""

import inspect

import pytest

import batcher
from batcher import Batcher, DataError, Dataset, OutOfRangeError, image, tf1

# A name with no brackets is a constant, a property, or a class that users do not call.
INTERFACE = """
AUTOTUNE
Batcher(data, batch_size, *, shuffle=False, seed=None, epochs=1, drop_last=False, pad_last=False,
    buffer_size=None, rank=0, world_size=1, num_threads=None, block_size=None, collate_fn=None)
DataError
Dataset
DatasetIterator
FixedLenFeature(shape, dtype, default_value=None)
Lazy(array)
OutOfRangeError
Permutation(n, seed, epoch=0)
Ragged(values, offsets)
RawFeature(shape, dtype)
Stats(elements=0, wait_seconds=0.0, total_seconds=0.0)
VarLenFeature(dtype)
gather(array, indices, out=None)
infer_features(files, *, storage_options=None)
read_csv(files, columns=None, *, record_defaults=None, header='infer', delimiter=None, skip_rows=0,
    na_values=None, decimal='.', date_format=None, encoding='utf-8', quotechar='infer',
    stream=False, compression='infer', num_parallel_reads=1, num_threads=None, storage_options=None)
read_fixed_length(files, record_bytes=None, *, dtype='uint8', header_bytes=0, footer_bytes=0,
    hop_bytes=None, stream=False, compression='infer', num_parallel_reads=1, num_threads=None,
    storage_options=None)
read_image_folder(folder, *, storage_options=None)
read_jsonl(files, columns=None, *, stream=False, compression='infer', num_parallel_reads=1,
    num_threads=None, storage_options=None)
read_lines(files, *, skip_rows=0, encoding='utf-8', stream=False, compression='infer',
    num_parallel_reads=1, num_threads=None, storage_options=None)
read_npy(files, *, storage_options=None)
read_parquet(files, columns=None, *, stream=False, num_parallel_reads=1, num_threads=None,
    filters=None, int96_unit='ns', lazy=False, storage_options=None)
read_tar(files, *, stream=False, compression='infer', num_parallel_reads=1, num_threads=None,
    storage_options=None)
read_tfrecord(files, features=None, *, on_error='raise', stream=False, compression='infer',
    num_parallel_reads=1, num_threads=None, storage_options=None)
tf1
write_tfrecord(path, data, *, compression=None)
image.CenterCrop(size)
image.ChannelsFirst()
image.Decode(mode='RGB')
image.Normalize(mean, std)
image.RandomCrop(size, padding=0, padding_mode='constant')
image.RandomHorizontalFlip(p=0.5)
image.RandomResizedCrop(size, scale=(0.08, 1.0), ratio=(0.75, 1.3333333333333333),
    interpolation='bilinear')
image.RandomVerticalFlip(p=0.5)
image.Resize(size, interpolation='bilinear')
image.class_names(folder, *, storage_options=None)
tf1.OutOfRangeError
tf1.batch(tensors, batch_size, num_threads=1, capacity=32, enqueue_many=False, shapes=None,
    dynamic_pad=False, allow_smaller_final_batch=False, shared_name=None, name=None)
tf1.match_filenames_once(pattern, name=None)
tf1.range_input_producer(limit, num_epochs=None, shuffle=True, seed=None, capacity=32,
    shared_name=None, name=None)
tf1.shuffle_batch(tensors, batch_size, capacity, min_after_dequeue, num_threads=1, seed=None,
    enqueue_many=False, shapes=None, allow_smaller_final_batch=False, shared_name=None, name=None)
tf1.slice_input_producer(tensor_list, num_epochs=None, shuffle=True, seed=None, capacity=32,
    shared_name=None, name=None)
tf1.string_input_producer(string_tensor, num_epochs=None, shuffle=True, seed=None, capacity=32,
    shared_name=None, name=None, cancel_op=None)
Dataset.as_keras()
Dataset.as_numpy_iterator()
Dataset.as_torch(device=None, *, pin_memory=False)
Dataset.batch(batch_size, drop_remainder=False, *, pad_remainder=False, num_threads=None,
    collate_fn=None)
Dataset.batch_by_length(batch_size=None, *, max_tokens=None, column=None, pool_size=16384,
    size_multiple=1, drop_remainder=False, pad_remainder=False, padded_shapes=None,
    padding_values=None, lengths=False, padding_side='right', pad_to_multiple_of=1,
    truncate_to=None, num_threads=None)
Dataset.batch_sampler
Dataset.cache()
Dataset.cast(dtype, *, column=None, scale=1, offset=0)
Dataset.concatenate(*datasets)
Dataset.count()
Dataset.distribute(rank, world_size, *, strided=False)
Dataset.filter(fn)
Dataset.from_generator(fn, *, with_epoch=False)
Dataset.from_sequence(sequence, *, num_parallel_calls=None, processes=False, seed=None,
    on_error='raise')
Dataset.from_table(table, columns=None)
Dataset.from_tensor_slices(data)
Dataset.list_files(pattern, *, storage_options=None)
Dataset.load_state_dict(state)
Dataset.make_one_shot_iterator()
Dataset.map(fn, num_parallel_calls=None, *, processes=False, on_error='raise')
Dataset.map_images(*steps, column=None, seed=None, on_error='raise', num_threads=None)
Dataset.mix(datasets, weights=None)
Dataset.pack(length, *, split=False, pool_size=4096, padding_values=None, truncate_to=None)
Dataset.padded_batch(batch_size, padded_shapes=None, padding_values=None, drop_remainder=False, *,
    pad_remainder=False, lengths=False, num_threads=None, padding_side='right',
    pad_to_multiple_of=1, truncate_to=None)
Dataset.peek()
Dataset.prefetch(buffer_size)
Dataset.random_map(fn, *, seed=None, num_parallel_calls=None, processes=False, on_error='raise')
Dataset.range(*args)
Dataset.repeat(count=None)
Dataset.sample(num_samples=None, *, weights=None, seed=None)
Dataset.sampler
Dataset.select(rows)
Dataset.set_epoch(epoch)
Dataset.shard(num_shards, index)
Dataset.shuffle(buffer_size=None, seed=None, reshuffle_each_iteration=True, *, block_size=None)
Dataset.skip(count)
Dataset.split(sizes, *, shuffle=True, seed=0, stratify=None)
Dataset.state_dict()
Dataset.stats
Dataset.take(count)
Dataset.to_arrays()
Dataset.unbatch()
Dataset.windows(size, step=1, *, groups=None)
Dataset.zip(*datasets, strict=True)
Ragged.from_rows(rows, dtype=None)
Ragged.lengths
Ragged.offsets
Ragged.to_dense(fill=0, *, length=None)
Ragged.values
iterator.close()
iterator.get_next()
"""
ITERATOR = type(iter(Dataset.range(1)))
# How the readers use a feature is not part of the interface.
FEATURE_INTERNALS = {"column", "count", "default", "kind", "raw_size"}


def members(owner, prefix):
    return {f"{prefix}.{name}": getattr(owner, name) for name in dir(owner) if name[0] != "_"}


def public_objects():
    found = {name: getattr(batcher, name) for name in batcher.__all__}
    found |= {f"tf1.{name}": getattr(tf1, name) for name in tf1.__all__}
    found |= {f"image.{name}": getattr(image, name) for name in image.__all__}
    for name in ("Dataset", "Permutation", "Ragged"):
        found |= members(found[name], name)
    return found | members(ITERATOR, "iterator")


def spell(name, value):
    """`name` with its arguments and defaults, and without `self` or annotations."""
    if not callable(value) or value in (Dataset, ITERATOR, DataError, OutOfRangeError):
        return name
    parameters = inspect.signature(value).parameters.values()
    bare = [each.replace(annotation=each.empty) for each in parameters if each.name != "self"]
    return f"{name}{inspect.Signature(bare)}"


def test_the_names_and_signatures_are_the_promised_ones():
    promised = INTERFACE.replace("\n    ", " ").strip().splitlines()
    assert sorted(spell(*each) for each in public_objects().items()) == sorted(promised)


def test_a_batcher_has_the_methods_of_a_dataset_and_no_others():
    assert members(Batcher, "") == members(Dataset, "")


@pytest.mark.parametrize(
    ("feature", "attributes"),
    [
        (batcher.FixedLenFeature([2], "int64", 1), {"shape": (2,), "default_value": 1}),
        (batcher.RawFeature([2], "int64"), {"shape": (2,)}),
        (batcher.VarLenFeature("int64"), {}),
    ],
)
def test_a_feature_shows_its_arguments(feature, attributes):
    shown = {name for name in dir(feature) if name[0] != "_"} - FEATURE_INTERNALS
    assert {name: getattr(feature, name) for name in shown} == attributes | {"dtype": "int64"}


def test_a_data_error_is_a_value_error():
    assert issubclass(DataError, ValueError)


def test_every_public_name_has_a_docstring():
    documentable = public_objects() | {"iterator": ITERATOR}
    del documentable["AUTOTUNE"]  # a number
    assert [name for name, value in documentable.items() if not value.__doc__] == []
