"""What the outputs read: immutable points, and their sample lines ready to send."""

from collections.abc import Iterator, Mapping, Sequence
from functools import lru_cache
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
    """One metric's series for a few dozen objects: the unit that a change renders again."""

    points: tuple[Point, ...]
    text: Deflated


class Family(NamedTuple):
    blocks: tuple[Block, ...]
    text: Deflated

    def points(self) -> Iterator[Point]:
        return chain.from_iterable(block.points for block in self.blocks)


Snapshot = Mapping[Metric, Family]


def make_block(metric: Metric, points: Sequence[Point]) -> Block:
    return Block(tuple(points), deflate("".join([lines(metric, point) for point in points]).encode()))


def make_family(blocks: Sequence[Block]) -> Family:
    return Family(tuple(blocks), join(block.text for block in blocks))


def lines(metric: Metric, point: Point) -> str:
    """They are the same in both text formats. A test holds them equal to prometheus_client's."""
    names, values = _escaped(point.owner_labels)
    template, value = _template(metric, names, point.labels), point.value
    if isinstance(value, Distribution):
        counts = list(accumulate(value.counts))
        return template.format(*values, *map(_number, (*counts, value.sum)))
    return template.format(*values, _number(value))


@lru_cache(maxsize=256)  # more than a block has
def _escaped(labels: Labels) -> tuple[tuple[str, ...], tuple[str, ...]]:
    return tuple([name for name, _ in labels]), tuple([_escape(value) for _, value in labels])


@lru_cache(maxsize=4096)
def _template(metric: Metric, owner_names: tuple[str, ...], labels: Labels) -> str:
    """With a numbered gap for each of the owner's labels, and then for each number."""
    pairs = [(name, f"{{{place}}}") for place, name in enumerate(owner_names)]
    pairs += [(name, _escape(value).replace("{", "{{").replace("}", "}}")) for name, value in labels]

    def line(suffix: str, number: int, *more: tuple[str, str]) -> str:
        written = ",".join(f'{name}="{value}"' for name, value in sorted([*pairs, *more]))
        return f"{metric.name}{suffix}{{{{{written}}}}} {{{len(owner_names) + number}}}\n"

    if not isinstance(metric, Histogram):
        return line("", 0)
    buckets = [line("_bucket", n, ("le", _number(bound))) for n, bound in enumerate((*metric.buckets, float("inf")))]
    return "".join([*buckets, line("_count", len(buckets) - 1), line("_sum", len(buckets))])


def _escape(value: str) -> str:
    return value.replace("\\", r"\\").replace("\n", r"\n").replace('"', r"\"")


def _number(value: float) -> str:
    # Below a million, Go writes as Python does.
    return repr(float(value)) if 0 <= value < 1e6 else str(floatToGoString(value))  # type: ignore[no-untyped-call]
