"""The two halves of a Social GAN training step."""

from typing import NamedTuple

import torch
from torch import Tensor

from graphtraj.forecasting.losses import adversarial_loss, scene_errors, variety_loss
from graphtraj.models import SocialGAN, SocialGANDiscriminator


class Adversaries(NamedTuple):
    """Both losses take `history` [N, T, 2], `future` [N, 12, 2], the scenes [N], numbered from 0,
    and `noise` [N, K, Z]."""

    generator: SocialGAN
    discriminator: SocialGANDiscriminator

    def discriminator_loss(
        self, history: Tensor, future: Tensor, batch: Tensor, noise: Tensor
    ) -> Tensor:
        """For telling the true future from the first sample."""
        with torch.no_grad():
            drawn = self.generator(history, batch, noise[:, :1])[:, 0]
        paths = torch.cat([history.repeat(2, 1, 1), torch.cat([future, drawn])], dim=1)
        real, fake = self.discriminator(paths, torch.cat([2 * batch, 2 * batch + 1])).chunk(2)
        return adversarial_loss(real, True) + adversarial_loss(fake, False)

    def generator_losses(
        self, history: Tensor, future: Tensor, batch: Tensor, noise: Tensor
    ) -> tuple[Tensor, Tensor]:
        """The variety loss over all samples, and the last one's adversarial loss.

        Only each scene's best sample and the last take a gradient. So all K are first decoded
        without one, and those two again with it, unless dropout or batch norm would then differ.
        """
        context = self.generator.encode(history, batch)
        truth = future.diff(dim=1, prepend=history[:, -1:]).to(context.dtype)
        if noise.shape[1] > 2 and self.generator.decodes_repeatably:
            with torch.no_grad():
                moves = self.generator.decode(context, history, batch, noise)
            best = scene_errors(moves, truth, batch).argmin(1)[batch]
            noise = torch.stack(
                [noise[torch.arange(len(batch), device=batch.device), best], noise[:, -1]], dim=1
            )
        moves = self.generator.decode(context, history, batch, noise)
        path = torch.cat([history, history[:, -1:] + moves[:, -1].cumsum(1)], dim=1)
        return variety_loss(moves, truth, batch), adversarial_loss(
            self.discriminator(path, batch), True
        )
