"""Many writes into one buffer give few edges, and lose no path."""

import random

import pytest
import torch
from support import Body, Graph

import fusescope

SLICES = {
    "rows": lambda buffer, part: buffer[part],
    "columns": lambda buffer, part: buffer[:, part],
    "one entry of each row": lambda buffer, part: buffer[part, 0],
}


def filling(cut, steps, backwards):
    def body(_, *values):
        buffer, results = torch.zeros(steps, steps), []
        for step, value in enumerate(values):
            place = steps - 1 - step if backwards else step
            cut(buffer, slice(place, place + 1)).copy_(value)
            results.append(cut(buffer, slice(place, None) if backwards else slice(place + 1)).sum())
        return results

    return Body(body), tuple(torch.randn(steps).unbind())


@pytest.mark.parametrize("backwards", [False, True])
@pytest.mark.parametrize("name", SLICES)
def test_a_growing_prefix_depends_on_each_write_so_far_by_few_edges(name, backwards):
    model, values = filling(SLICES[name], 200, backwards)
    graph = Graph.record(model, *(each.clone() for each in values))
    assert graph.dependences() == [list(range(step + 1)) for step in range(200)]
    assert len(graph.edges_of("write")) < 20 * 200


def test_joined_writes_replay_and_draw():
    model, values = filling(SLICES["rows"], 40, False)
    fused, report = fusescope.fuse(model, values)
    assert report["plan"]["replayed_exactly"]
    assert torch.equal(torch.stack(fused(*values)), torch.stack(model(*values)))
    assert fusescope.record(model, values).to_svg("all", fold=False).count(">sum<") == 40


@pytest.mark.parametrize("seed", range(6))
def test_random_writes_and_growing_reads_have_the_paths_of_the_bytes(seed):
    dice, count = random.Random(seed), 150
    steps = [(dice.randrange(3), dice.randrange(60), dice.randrange(3), 20 + step // 4) for step in range(count)]
    turn = (lambda tensor: tensor.T.contiguous().T) if seed % 2 else (lambda tensor: tensor)

    def body(_, *values):
        buffer, results = turn(torch.zeros(3, 60)), []
        for (row, column, read, length), value in zip(steps, values, strict=True):
            buffer[row, column] = value
            results.append(buffer[: read + 1, :length].sum())
        return results

    # An op that overwrites an entry has a path from the write before it.
    expected = [
        [index for index, (row, column, *_) in enumerate(steps[: step + 1]) if row <= read and column < length]
        for step, (*_, read, length) in enumerate(steps)
    ]
    assert Graph.record(Body(body), *(torch.randn(()) for _ in range(count))).dependences() == expected


@pytest.mark.parametrize("name", SLICES)
def test_writes_to_a_shrinking_suffix_have_few_edges(name):
    def body(_, *values):
        buffer = torch.zeros(200, 200)
        for step, value in enumerate(values):
            SLICES[name](buffer, slice(step, None)).add_(value)
        return [SLICES[name](buffer, slice(step, step + 1)).sum() for step in range(200)]

    graph = Graph.record(Body(body), *(torch.randn(()) for _ in range(200)))
    assert graph.dependences() == [list(range(step + 1)) for step in range(200)]
    assert len(graph.edges_of("write")) < 10 * 200


@pytest.mark.parametrize("seed", range(12))
def test_writes_to_random_blocks_have_the_paths_of_the_bytes(seed):
    dice, count, shape = random.Random(seed), 300, (4, 120) if seed % 2 else (40, 12)

    def block():
        starts = [dice.randrange(size) for size in shape]
        return tuple(slice(start, start + dice.choice([1, 1, 1, 2, 3])) for start in starts)

    steps = [(block(), block()) for _ in range(count)]

    def body(_, *values):
        buffer, results = torch.zeros(shape), []
        for (written, read), value in zip(steps, values, strict=True):
            buffer[written].add_(value)
            results.append(buffer[read].sum())
        return results

    # For each entry, the inputs that reach it. An op joins all that it reads.
    reach, expected = torch.zeros(*shape, count, dtype=torch.bool), []
    for step, (written, read) in enumerate(steps):
        reach[written] = reach[written].flatten(0, 1).any(0).index_fill(0, torch.tensor(step), True)
        expected.append(reach[read].flatten(0, 1).any(0).nonzero().flatten().tolist())
    assert Graph.record(Body(body), *(torch.randn(()) for _ in range(count))).dependences() == expected
