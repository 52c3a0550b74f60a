"""MPNTrack's loss."""

from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits


def link_loss(logits: Tensor, labels: Tensor, positive_weight: float | None = None) -> Tensor:
    """Binary cross-entropy, averaged over the edges and summed over the steps.

    Args:
        logits: [S, E].
        labels: 0 or 1, [E].
        positive_weight: By default, negatives over positives, and 1 if either is missing.
    """
    if positive_weight is None:
        positives = float(labels.sum())
        positive_weight = (
            (len(labels) - positives) / positives if 0 < positives < len(labels) else 1.0
        )
    weight = 1 + (positive_weight - 1) * labels
    total = binary_cross_entropy_with_logits(
        logits, labels.expand_as(logits), weight, reduction="sum"
    )
    return total / max(len(labels), 1)
