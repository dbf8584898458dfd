"""FB-CPR's update as plain loops over its formulas, with torch's own Adam. It shares only the networks."""

import copy
import math
from itertools import permutations

import torch
from torch.nn.functional import softplus


def mean(values):
    values = list(values)
    return sum(values) / len(values)


def pess(values, penalty):
    pairs = [abs(one - other) for one, other in permutations(values, 2)]
    return mean(values) - penalty * (mean(pairs) if pairs else 0)


def project(z):
    return math.sqrt(len(z)) * z / z.norm()


class Reference:
    def __init__(self, settings, policy, networks, penalty_weights):
        self.settings, self.penalty_weights = settings, list(penalty_weights.values())
        self.nets = {**networks, "b": policy.b, "actor": policy.actor}
        self.targets = {name: copy.deepcopy(self.nets[name]) for name in ("f", "b", "critic", "aux_critic")}
        train = settings.train
        self.adams = {
            name: torch.optim.Adam(
                net.parameters(),
                lr=getattr(train, f"lr_{name}"),
                weight_decay=train.weight_decay_discriminator
                if name == "discriminator"
                else train.weight_decay,
            )
            for name, net in self.nets.items()
        }
        self.m, self.v = torch.zeros(7), torch.ones(7)
        self.m1 = self.m2 = self.updates = 0

    def descend(self, loss, *names):
        for net in self.nets.values():
            net.zero_grad()
        loss.backward()
        for name in names:
            if self.settings.train.clip_grad_norm and name in ("f", "b", "actor"):
                torch.nn.utils.clip_grad_norm_(
                    self.nets[name].parameters(), self.settings.train.clip_grad_norm
                )
            self.adams[name].step()

    def normalise(self, x):
        return (x - self.m[: x.shape[1]]) / (self.v[: x.shape[1]] + 1e-5).sqrt()

    def noisy(self, s, z, normal):
        clip = self.settings.train.stddev_clip
        action = self.nets["actor"](s, z) + (self.settings.model.actor_std * normal).clamp(-clip, clip)
        return action + (action.clamp(-1 + 1e-6, 1 - 1e-6) - action).detach()

    def logit(self, s, z):
        return self.nets["discriminator"].layers(torch.cat([z, s[:5]]))[0]

    def update(self, batch, draws):
        """The mixed z, and the losses under the learner's names."""
        train, length, rows = self.settings.train, self.settings.model.seq_length, range(len(batch.z))
        for x in (batch.observation, batch.next_observation):
            self.m, self.v = 0.99 * self.m + 0.01 * x.mean(0), 0.99 * self.v + 0.01 * x.var(0)
        raw = (batch.observation, batch.next_observation, batch.expert, batch.next_expert)
        s, s_next, e, e_next = map(self.normalise, raw)
        with torch.no_grad():
            expert_z = [project(self.nets["b"](e_next[i - i % length :][:length]).mean(0)) for i in rows]
            goals = self.nets["b"](s_next)
        logged = self.train_discriminator(e, expert_z, s, batch.z, draws.blend)

        mixed = []
        for i in rows:
            if draws.kind[i] < train.train_goal_ratio:
                mixed.append(project(goals[draws.shuffles[0, i]]))
            elif draws.kind[i] < train.train_goal_ratio + train.expert_asm_ratio:
                mixed.append(expert_z[draws.shuffles[1, i]])
            else:
                mixed.append(project(draws.z[i]))
        relabelled = [
            train.relabel_ratio is not None and draws.relabel[i] < train.relabel_ratio for i in rows
        ]
        z = torch.stack([mixed[i] if relabelled[i] else batch.z[i] for i in rows])
        gamma = [0 if batch.terminated[i] else train.discount for i in rows]
        now = (s, z, batch.action)
        after = [(s_next, z, self.noisy(s_next, z, draws.noise[k]).detach()) for k in range(3)]
        logged |= self.train_maps(now, after[0], gamma)

        chances = [self.logit(s[i], z[i]).detach().double().sigmoid().clamp(1e-7, 1 - 1e-7) for i in rows]
        reward = [(p.log() - (1 - p).log()).item() for p in chances]
        logged |= self.train_critic("critic", now, after[1], reward, gamma)

        reward = [
            sum(w * p for w, p in zip(self.penalty_weights, row, strict=True)) for row in batch.penalties
        ]
        self.updates += 1
        self.m1 = 0.99 * self.m1 + 0.01 * mean(reward)
        self.m2 = 0.99 * self.m2 + 0.01 * mean(r**2 for r in reward)
        seen = 1 - 0.99**self.updates
        deviation = math.sqrt(max(self.m2 / seen - (self.m1 / seen) ** 2, 1e-8))
        logged |= self.train_critic("aux_critic", now, after[2], [r / deviation for r in reward], gamma)

        logged |= self.train_actor(s, z, draws.noise[3])
        for name, target in self.targets.items():
            tau = train.fb_target_tau if name in ("f", "b") else train.critic_target_tau
            for slow, fast in zip(target.parameters(), self.nets[name].parameters(), strict=True):
                slow.data = (1 - tau) * slow.data + tau * fast.data
        return torch.stack(mixed), {name: value.detach() for name, value in logged.items()}

    def train_discriminator(self, e, expert_z, s, old_z, alpha):
        rows, errors = range(len(s)), []
        plain = mean(
            softplus(-self.logit(e[i], expert_z[i])) + softplus(self.logit(s[i], old_z[i])) for i in rows
        )
        for i in rows:
            x = (alpha[i] * e[i] + (1 - alpha[i]) * s[i, :5]).requires_grad_()
            z = (alpha[i] * expert_z[i] + (1 - alpha[i]) * old_z[i]).requires_grad_()
            slope = torch.autograd.grad(self.logit(x, z), (x, z), create_graph=True)
            errors.append((torch.cat(slope).norm() - 1) ** 2)
        weight = self.settings.train.grad_penalty_discriminator
        self.descend(plain + weight * mean(errors), "discriminator")
        penalty = {"discriminator/gradient_penalty": mean(errors)} if weight else {}
        return {"discriminator/classification": plain, **penalty}

    def train_maps(self, now, after, gamma):
        train, z, n = self.settings.train, now[1], len(gamma)
        f, b = self.nets["f"](*now), self.nets["b"](after[0])
        f_bar, b_bar = self.targets["f"](*after).detach(), self.targets["b"](after[0]).detach()

        def delta(f_k, i, j):
            return f_k[i] @ b[j] - gamma[i] * pess(f_bar[:, i] @ b_bar[j], train.fb_pessimism_penalty)

        pairs = list(permutations(range(n), 2))
        off = sum(delta(f_k, i, j) ** 2 for f_k in f for i, j in pairs) / (2 * n * (n - 1))
        on = -sum(delta(f_k, i, i) for f_k in f for i in range(n)) / n
        ortho = sum((b[i] @ b[j]) ** 2 for i, j in pairs) / (2 * n * (n - 1)) - mean(row @ row for row in b)
        logged = {"fb/off_diagonal": off, "fb/diagonal": on, "fb/orthonormality": ortho}
        if train.q_loss_coef:
            inverse = torch.linalg.inv(mean(torch.outer(row, row) for row in b))
            y = [
                b[i] @ inverse @ z[i] + gamma[i] * pess(f_bar[:, i] @ z[i], train.fb_pessimism_penalty)
                for i in range(n)
            ]
            logged["fb/q_loss"] = (
                sum(mean((f_k[i] @ z[i] - y[i].detach()) ** 2 for i in range(n)) for f_k in f) / 2
            )
        loss = off + on + train.ortho_coef * ortho + train.q_loss_coef * logged.get("fb/q_loss", 0)
        self.descend(loss, "f", "b")
        return logged

    def train_critic(self, name, now, after, reward, gamma):
        penalty, rows = getattr(self.settings.train, f"{name}_pessimism_penalty"), range(len(gamma))
        q, q_bar = self.nets[name](*now)[..., 0], self.targets[name](*after)[..., 0].detach()
        y = [reward[i] + gamma[i] * pess(q_bar[:, i], penalty) for i in rows]
        loss = sum(mean((q_k[i] - y[i]) ** 2 for i in rows) for q_k in q) / 2
        self.descend(loss, name)
        return {f"{name}/loss": loss}

    def train_actor(self, s, z, normal):
        train, rows = self.settings.train, range(len(s))
        action, penalty = self.noisy(s, z, normal), train.actor_pessimism_penalty
        f, q, u = (self.nets[name](s, z, action) for name in ("f", "critic", "aux_critic"))
        v_f = [pess(f[:, i] @ z[i], penalty) for i in rows]
        v_q, v_u = (mean(pess(values[:, i, 0], penalty) for i in rows) for values in (q, u))
        w = mean(abs(v) for v in v_f).detach() if train.scale_reg else 1
        loss = -mean(v_f) - w * (train.reg_coeff * v_q + train.reg_coeff_aux * v_u)
        loss = loss + w * train.action_l2 * mean(mean(a * a for a in action[i]) for i in rows)
        self.descend(loss, "actor")
        return {"actor/loss": loss}
