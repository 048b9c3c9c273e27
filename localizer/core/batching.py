"""Splits work into batches of similar cost."""

from collections.abc import Callable, Iterable, Iterator


def batch_by_weight[Item](
    items: Iterable[Item], get_weight: Callable[[Item], int], min_weight: int
) -> Iterator[list[Item]]:
    """Yield `items` in order, ending each batch when its total weight reaches `min_weight`."""
    batch: list[Item] = []
    weight = 0
    for item in items:
        batch.append(item)
        weight += get_weight(item)
        if weight >= min_weight:
            yield batch
            batch, weight = [], 0
    if batch:
        yield batch
