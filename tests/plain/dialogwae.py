"""DialogWAE in plain padded fp32 PyTorch, which encodes again for the generators and each critic
step. It borrows the small latent networks of a model of ours, and has its own RNNs and loss."""

import copy

import torch
from torch import nn
from torch.nn import functional as F
from torch.nn.utils.rnn import pad_sequence

from ray_amcl.models.noise import Noise
from tests.plain.seq2seq import END, BothWays, padded, padded_responses, plain_name, tokens_of


class PlainEncoder(nn.Module):
    def __init__(self, embedding, settings):
        super().__init__()
        self.embedding, self.settings = embedding, settings
        self.turn = BothWays(nn.GRU, settings.embedding, settings.hidden)
        self.context = nn.GRU(2 * settings.hidden + 2, settings.hidden, batch_first=True)

    def embed(self, tokens):
        return F.dropout(self.embedding(tokens), self.settings.dropout, self.training)

    def turns(self, pairs, ids):
        known = self.embedding.num_embeddings - 3
        rows = [[*tokens_of(pairs, turn, known)[: self.settings.max_words], END] for turn in ids]
        return self.turn(self.embed(padded(rows)), torch.tensor([len(row) for row in rows]))[1]

    def forward(self, pairs):
        speakers, lengths = pairs.turns.speakers, torch.tensor(pairs.context.lengths)
        own = [
            int(speakers[turn] == speakers[response])
            for context, response in zip(pairs.context, pairs.response, strict=True)
            for turn in context
        ]
        history = torch.cat(
            [self.turns(pairs, pairs.context.values), F.one_hot(torch.tensor(own), 2)], -1
        )
        outputs, _ = self.context(pad_sequence(history.split(lengths.tolist()), batch_first=True))
        centred = (last := outputs[torch.arange(len(pairs)), lengths - 1]) - last.mean(1, True)
        context = centred / (centred.square().mean(1, True) + 1e-5).sqrt() / 2
        return context, self.turns(pairs, pairs.response)


class PlainDialogWae(nn.Module):
    def __init__(self, ours):
        super().__init__()
        self.settings = settings = ours.settings
        self.embedding = nn.Embedding(ours.encoding.size, settings.embedding)
        self.encoder = PlainEncoder(self.embedding, settings)
        self.decoder = nn.GRU(settings.embedding, settings.hidden, batch_first=True)
        self.to_state = nn.Linear(settings.hidden + settings.latent_size, settings.hidden)
        self.to_input = nn.Linear(
            settings.hidden + settings.latent_size, settings.embedding, bias=False
        )
        self.output = nn.Linear(settings.hidden, ours.encoding.size)
        for name in ("prior", "recognition", "g", "q", "critic"):
            self.add_module(name, copy.deepcopy(getattr(ours, name)))
        self.load_state_dict(
            {plain_name(name, "encoder.turn"): each for name, each in ours.state_dict().items()}
        )

        parts = {
            "reconstruction": [
                self.encoder,
                self.recognition,
                self.q,
                self.decoder,
                self.to_state,
                self.to_input,
                self.output,
            ],
            "generators": [self.prior, self.g, self.recognition, self.q],
            "critic": [self.critic],
        }
        self.optimisers = {
            name: torch.optim.RMSprop(
                nn.ModuleList(modules).parameters(), ours.optimisers[name].rate(0)
            )
            for name, modules in parts.items()
        }

    def reconstruction_loss(self, pairs, noise):
        context, response = self.encoder(pairs)
        z = self.q(self.recognition(context, response).choose(noise))
        condition = torch.cat([context, z], -1)
        inputs, targets = padded_responses(
            pairs, self.embedding.num_embeddings - 3, self.settings.max_words
        )
        embedded = self.encoder.embed(inputs) + self.to_input(condition)[:, None]
        decoded, _ = self.decoder(embedded, self.to_state(condition).tanh()[None])
        return F.cross_entropy(self.output(decoded).flatten(0, 1), targets.flatten())

    def samples(self, pairs, noise):
        with torch.no_grad():
            context, response = self.encoder(pairs)
        posterior = self.q(self.recognition(context, response).choose(noise))
        return (
            context,
            posterior,
            self.g(self.prior(context).choose(noise)),
        )

    def score(self, z, context):
        return self.critic(torch.cat([z, context], -1)).mean()

    def descend(self, name, loss):
        self.zero_grad()
        loss.backward()
        if name == "reconstruction":
            nn.utils.clip_grad_norm_(self.parameters(), self.settings.clip)
        self.optimisers[name].step()

    def update(self, pairs):
        noise = Noise(len(pairs), torch.device("cpu"))
        self.descend("reconstruction", self.reconstruction_loss(pairs, noise))
        context, posterior, prior = self.samples(pairs, noise)
        self.descend("generators", self.score(posterior, context) - self.score(prior, context))
        for _ in range(self.settings.critic_steps):
            with torch.no_grad():
                context, posterior, prior = self.samples(pairs, noise)
            between = (posterior + noise.uniform(1) * (prior - posterior)).requires_grad_()
            (slope,) = torch.autograd.grad(
                self.score(between, context) * len(pairs), between, create_graph=True
            )
            penalty = self.settings.gradient_penalty * (slope.norm(dim=1) - 1).square().mean()
            self.descend(
                "critic", self.score(prior, context) - self.score(posterior, context) + penalty
            )
