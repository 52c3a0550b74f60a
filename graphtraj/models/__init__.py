"""The networks, built from `graphtraj.nn`. They know of no files and no training loop."""

from graphtraj.models.drift_rnn import DriftRNN
from graphtraj.models.fan_net import FanNet
from graphtraj.models.mpntrack import MPNTrack
from graphtraj.models.predrnn import PredRNN, Rollout
from graphtraj.models.sampling_schedules import reverse_scheduled_sampling, scheduled_sampling
from graphtraj.models.social_circle import (
    MSN,
    EV2Net,
    SocialCircleBackbone,
    TrajectoryTransformer,
    V2Net,
)
from graphtraj.models.social_gan import SocialGAN, SocialGANDiscriminator
from graphtraj.models.tracklet_net import TrackletNet

__all__ = [
    "MSN",
    "DriftRNN",
    "EV2Net",
    "FanNet",
    "MPNTrack",
    "PredRNN",
    "Rollout",
    "SocialCircleBackbone",
    "SocialGAN",
    "SocialGANDiscriminator",
    "TrackletNet",
    "TrajectoryTransformer",
    "V2Net",
    "reverse_scheduled_sampling",
    "scheduled_sampling",
]
