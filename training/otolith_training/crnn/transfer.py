"""Starting a network from the weights of one that knew other classes."""

import re
from collections.abc import Mapping, Sequence

from torch import Tensor, nn

from otolith.errors import OtolithError

LIST_ITEM = re.compile(r"\.(?P<list>[a-z]+)\.(?P<index>\d+)\.")
SPLIT_BY_CLASS = ("head.", "trunk.fusions.")  # layers whose tensors hold an equal part for each class


def transfer_weights(
    source_state_dict: Mapping[str, Tensor],
    source_classes: Sequence[str],
    network: nn.Module,
    classes: Sequence[str],
) -> None:
    """Copy into `network` everything that classes share, and the own parts of classes of the same name.

    A new class keeps its initial weights, and at first has no effect on the scores of the others.
    """
    kept = {
        new: list(source_classes).index(name) for new, name in enumerate(classes) if name in source_classes
    }
    own_lists = getattr(network, "own_lists", ())
    state = {key: tensor.clone() for key, tensor in network.state_dict().items()}
    try:
        for key, target in state.items():
            if (item := LIST_ITEM.search(key)) and item["list"] in own_lists:
                if (old := kept.get(int(item["index"]))) is not None:
                    _copy(source_state_dict[key.replace(item[0], f".{item['list']}.{old}.")], target)
            elif key.startswith(SPLIT_BY_CLASS) and target.ndim:
                axes = 2 if target.ndim == 4 else 1  # an NDDR kernel takes from every class, too
                source = _split(source_state_dict[key], len(source_classes), axes)
                _copy_classes(source, _split(target, len(classes), axes), kept, axes)
            else:
                _copy(source_state_dict[key], target)
    except (KeyError, ValueError) as error:
        raise OtolithError(
            f"The weights do not fit this network at {key}: fine-tuning needs the same system, width "
            "and front end."
        ) from error
    network.load_state_dict(state)


def _split(tensor: Tensor, n_classes: int, axes: int) -> Tensor:
    """A view whose first `axes` indices are classes: that of the outputs, then that of the inputs."""
    for axis in range(axes):
        if tensor.shape[2 * axis] % n_classes:
            raise ValueError("the classes do not divide the weights")
        tensor = tensor.unflatten(2 * axis, (n_classes, -1)).movedim(2 * axis, axis)
    return tensor


def _copy_classes(source: Tensor, target: Tensor, kept: Mapping[int, int], axes: int) -> None:
    for new, old in kept.items():
        if axes == 1:
            _copy(source[old], target[new])
        else:
            _copy_classes(source[old], target[new].zero_(), kept, axes - 1)


def _copy(source: Tensor, target: Tensor) -> None:
    if source.shape != target.shape:  # `copy_` would broadcast
        raise ValueError("the shapes differ")
    target.copy_(source)
