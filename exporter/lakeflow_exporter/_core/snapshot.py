"""What the outputs read: immutable points, and their sample lines ready to send."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import accumulate, chain
from typing import NamedTuple

from prometheus_client.utils import floatToGoString

from lakeflow_exporter._core.deflate import Deflated, deflate, join
from lakeflow_exporter._metrics import Histogram, Metric

Labels = tuple[tuple[str, str], ...]


class Distribution(NamedTuple):
    """A histogram's value. `counts` has one entry per bound and one for the rest; they are not cumulative."""

    counts: tuple[int, ...]
    sum: float


Value = float | Distribution


class Point(NamedTuple):
    owner_labels: Labels
    labels: Labels
    value: Value
    born: float


class Block(NamedTuple):
    """One metric's series for a few hundred objects: the unit that a change renders again."""

    points: tuple[Point, ...]
    text: Deflated


class Family(NamedTuple):
    blocks: tuple[Block, ...]
    text: Deflated

    def points(self) -> Iterator[Point]:
        return chain.from_iterable(block.points for block in self.blocks)


Snapshot = Mapping[Metric, Family]


def make_block(metric: Metric, points: Sequence[Point]) -> Block:
    """The lines are the same in both text formats. A test holds them equal to prometheus_client's."""
    text = (line for point in points for line in lines(metric, point))
    return Block(tuple(points), deflate("".join(text).encode()))


def make_family(blocks: Sequence[Block]) -> Family:
    return Family(tuple(blocks), join(block.text for block in blocks))


def lines(metric: Metric, point: Point) -> Iterator[str]:
    pairs = sorted(point.owner_labels + point.labels)
    written = [f'{name}="{_escape(value)}"' for name, value in pairs]
    labels = ",".join(written)
    if not isinstance(point.value, Distribution):
        yield f"{metric.name}{{{labels}}} {_number(point.value)}\n"
        return
    assert isinstance(metric, Histogram)
    place = sum(name < "le" for name, _ in pairs)
    for bound, count in zip((*metric.buckets, float("inf")), accumulate(point.value.counts), strict=True):
        with_bound = ",".join([*written[:place], f'le="{_number(bound)}"', *written[place:]])
        yield f"{metric.name}_bucket{{{with_bound}}} {_number(count)}\n"
    yield f"{metric.name}_count{{{labels}}} {_number(sum(point.value.counts))}\n"
    yield f"{metric.name}_sum{{{labels}}} {_number(point.value.sum)}\n"


def _escape(value: str) -> str:
    return value.replace("\\", r"\\").replace("\n", r"\n").replace('"', r"\"")


def _number(value: float) -> str:
    return str(floatToGoString(value))  # type: ignore[no-untyped-call]
