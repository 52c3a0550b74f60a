"""The networks, built from `graphtraj.nn`. They know of no files and no training loop."""

from graphtraj.models.fan_net import FanNet
from graphtraj.models.mpntrack import MPNTrack
from graphtraj.models.social_circle import (
    MSN,
    EV2Net,
    SocialCircleBackbone,
    TrajectoryTransformer,
    V2Net,
)
from graphtraj.models.social_gan import SocialGAN, SocialGANDiscriminator

__all__ = [
    "MSN",
    "EV2Net",
    "FanNet",
    "MPNTrack",
    "SocialCircleBackbone",
    "SocialGAN",
    "SocialGANDiscriminator",
    "TrajectoryTransformer",
    "V2Net",
]
