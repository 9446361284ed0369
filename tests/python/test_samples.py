"""How many samples a loader's batches are taken to have."""

import pytest
import torch
from torch.nn.utils.rnn import pack_sequence, pad_sequence
from torch.utils.data import BatchSampler, DataLoader, IterableDataset

import stepwatch

ITEMS = 19  # So the last batch is short.
SEQUENCES = [torch.ones(4 + 5 * i % 13, 8) for i in range(ITEMS)]
IMAGES = [(torch.ones(3, 4, 4), {"boxes": torch.ones(5, 4), "labels": torch.ones(5)})] * ITEMS
BUCKETS = [range(5), range(5, 8), range(8, ITEMS)]


class Stream(IterableDataset):
    def __iter__(self):
        return iter(SEQUENCES)


class Shard(BatchSampler):
    """Like accelerate's with `split_batches`, it gives a part of its `batch_size`."""

    def __iter__(self):
        return (batch[:2] for batch in super().__iter__())


def unzip(items):
    return tuple(zip(*items, strict=True))


def padded(items):
    return pad_sequence(items, batch_first=True)


def with_labels(collate):
    return lambda items: (collate(items), torch.ones(len(items)))


def graphs(items):
    nodes = torch.cat(items)
    return {"x": nodes, "edge_index": torch.ones(2, 3 * len(nodes))}


def views(items):
    return torch.cat([padded(items)] * 2)


CASES = {
    "detection": (DataLoader(IMAGES, 8, collate_fn=unzip), ITEMS),
    "as many images as channels": (DataLoader(IMAGES, 3, collate_fn=unzip), ITEMS),
    "as many images as parts": (DataLoader(IMAGES, 2, collate_fn=unzip), ITEMS),
    "detection in buckets": (DataLoader(IMAGES, batch_sampler=BUCKETS, collate_fn=unzip), ITEMS),
    "list of samples": (DataLoader(IMAGES, 8, collate_fn=list), ITEMS),
    "text": (DataLoader(["text"] * ITEMS, 8), ITEMS),
    "time first": (DataLoader(SEQUENCES, 8, collate_fn=pad_sequence), ITEMS),
    "time first, shorter than the batch": (DataLoader(SEQUENCES, 17, collate_fn=pad_sequence), ITEMS),
    "time first, as long as the batch": (DataLoader(SEQUENCES, 16, collate_fn=pad_sequence), ITEMS),
    "time first, streamed": (DataLoader(Stream(), 8, collate_fn=pad_sequence), ITEMS),
    "time first in buckets": (
        DataLoader(SEQUENCES, batch_sampler=BUCKETS, collate_fn=with_labels(pad_sequence)),
        ITEMS,
    ),
    "as many features as samples": (DataLoader(SEQUENCES, 8, collate_fn=lambda s: padded(s)[:, 0]), ITEMS),
    "less than a batch": (DataLoader(torch.ones(3, 8), 8), 3),
    "buckets": (DataLoader(SEQUENCES, batch_sampler=BUCKETS, collate_fn=padded), ITEMS),
    "shard": (DataLoader(SEQUENCES, batch_sampler=Shard(range(ITEMS), 7, False), collate_fn=padded), 6),
    "whole batches": (DataLoader([torch.ones(30, 8)] * 3, None), 90),
    "whole batches, unwrapped": (DataLoader([torch.ones(30, 8)] * 3, 1, collate_fn=lambda s: s[0]), 90),
    "dropped": (DataLoader(SEQUENCES, 7, collate_fn=lambda s: padded(s[1:])), ITEMS - 3),
    "views": (DataLoader(SEQUENCES, 8, collate_fn=views), 2 * ITEMS),
    "packed sequence": (DataLoader(SEQUENCES, 8, collate_fn=lambda s: pack_sequence(s, enforce_sorted=False)), ITEMS),
    "graphs with labels": (DataLoader(SEQUENCES, 7, collate_fn=with_labels(graphs)), ITEMS),
    "graphs": (DataLoader(SEQUENCES, 7, collate_fn=graphs), None),
    "flattened": (DataLoader(SEQUENCES, 3, collate_fn=torch.cat), None),
    "packed into a row": (DataLoader(SEQUENCES, 7, collate_fn=lambda s: torch.cat(s)[None]), None),
}


@pytest.mark.parametrize("case", CASES)
def test_samples_are_right_or_unknown(case):
    loader, samples = CASES[case]
    weight = torch.ones(1, requires_grad=True)
    with stepwatch.start("run"):
        for _ in range(2):
            for _ in loader:
                weight.backward()
                stepwatch.step()
    assert stepwatch.load("run").summary()["samples"] == (samples and 2 * samples)


class Subclass(torch.Tensor):
    pass


LATER_BATCHES = {
    "vector": lambda rows: torch.ones(rows),
    "transposed": lambda rows: torch.ones(2, rows).t(),
    "five dimensions": lambda rows: torch.ones(rows, 1, 2, 1, 2),
    "six dimensions": lambda rows: torch.ones(rows, 1, 2, 1, 2, 1),
    "sparse": lambda rows: torch.ones(rows, 2).to_sparse(),
    "subclass": lambda rows: torch.ones(rows, 2).as_subclass(Subclass),
    "after a scalar": lambda rows: (torch.tensor(1.0), torch.ones(rows, 2)),
    "after an empty list": lambda rows: ([], torch.ones(rows, 2)),
}


def samples_of(batches):
    weight = torch.ones(1, requires_grad=True)
    with stepwatch.start("run"):
        for _ in batches:
            weight.backward()
            stepwatch.step()
    return stepwatch.load("run").summary()["samples"]


@pytest.mark.parametrize("kind", LATER_BATCHES)
def test_a_later_batch_counts_whatever_its_tensor(kind):
    batches = [torch.ones(4, 2), LATER_BATCHES[kind](3), torch.ones(5, 2)]
    assert samples_of(DataLoader(batches, None, collate_fn=lambda batch: batch)) == 12


def test_the_shape_of_a_plain_batch_is_not_asked_for_after_the_first():
    class CountShapes(torch.overrides.TorchFunctionMode):
        def __torch_function__(self, function, types, args=(), kwargs=None):
            asked.extend(i for i, batch in enumerate(batches) if args and args[0] is batch)
            return function(*args, **(kwargs or {}))

    asked, batches = [], [torch.ones(4, 2) for _ in range(3)]
    loader = DataLoader(batches, None, collate_fn=lambda batch: batch)
    with CountShapes():
        assert samples_of(loader) == 12
    assert set(asked) == {0}


def test_each_iterator_has_its_own_batch_size_even_at_the_address_of_another():
    def fetches():
        for size in range(1, 9):
            yield next(iter(DataLoader([None] * size, size, collate_fn=lambda _: object())))

    assert samples_of(fetches()) == sum(range(1, 9))
