"""One network in training: its weights, Adam's moments and its target, each one flat tensor.

A step of the full-size model is bound by memory traffic. Flat tensors let `torch.compile` make one kernel of
Adam, the target update and the bfloat16 copies, which reads and writes each value once.
"""

import copy
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from seedrace.trainers import parallel

BETAS = (0.9, 0.999)
EPSILON = 1e-8
ALIGNMENT = 64
"""Each parameter starts at a multiple of this many values, as the fast matrix kernels need."""


class Hyperparameters(NamedTuple):
    learning_rate: float
    weight_decay: float = 0.0
    max_norm: float = 0.0
    """0: no clipping."""
    target_rate: float | None = None
    """None: no target."""


class AdamState(NamedTuple):
    weights: Tensor
    mean: Tensor
    square: Tensor
    target: Tensor | None
    bf16_weights: Tensor | None
    bf16_target: Tensor | None


def adam_step(
    state: AdamState, gradient: Tensor, step_size: Tensor, correction: Tensor, hyper: Hyperparameters
) -> None:
    gradient = gradient.float()
    if hyper.max_norm:
        gradient = gradient * (hyper.max_norm / (gradient.norm() + 1e-6)).clamp(max=1)
    if hyper.weight_decay:
        gradient = gradient + hyper.weight_decay * state.weights
    state.mean.lerp_(gradient, 1 - BETAS[0])
    state.square.lerp_(gradient.square(), 1 - BETAS[1])
    state.weights.sub_(step_size * state.mean / (state.square.sqrt() / correction + EPSILON))
    if state.target is not None and hyper.target_rate is not None:
        state.target.lerp_(state.weights, hyper.target_rate)
    update_bf16_copies(state)


def update_bf16_copies(state: AdamState) -> None:
    for bf16, exact in ((state.bf16_weights, state.weights), (state.bf16_target, state.target)):
        if bf16 is not None and exact is not None:
            bf16.copy_(exact)


class FlatAdam:
    """Takes over `network`, whose parameters become views of the float32 weights.

    Losses use three copies of it that compute in `dtype` and own no memory:
      `online`   has gradients
      `frozen`   the same weights without, so that no loss computes a gradient that nothing applies
      `target`   the slowly following weights, where there is a target rate
    """

    def __init__(
        self,
        network: nn.Module,
        hyper: Hyperparameters,
        dtype: torch.dtype = torch.float32,
        apply: Callable[..., None] = adam_step,
    ) -> None:
        self._network, self.hyper, self._apply = network, hyper, apply
        parameters = list(network.parameters())
        self._sizes = [-(-parameter.numel() // ALIGNMENT) * ALIGNMENT for parameter in parameters]
        weights = torch.zeros(sum(self._sizes), device=parameters[0].device)
        for parameter, view in zip(parameters, self._views(weights), strict=True):
            parameter.data = view.copy_(parameter.data)
        target = None if hyper.target_rate is None else weights.clone()
        # With float32 these are the tensors themselves.
        working, working_target = weights.to(dtype), None if target is None else target.to(dtype)
        bf16 = (None, None) if dtype == torch.float32 else (working, working_target)
        self._state = AdamState(weights, torch.zeros_like(weights), torch.zeros_like(weights), target, *bf16)
        self._steps = torch.zeros((), dtype=torch.float64, device=weights.device)
        self._gradient = torch.zeros_like(working)
        self._gradient_views = self._views(self._gradient)

        self.online = self._copy_on(working).requires_grad_()
        self.frozen = self._copy_on(working)
        if working_target is not None:
            self.target = self._copy_on(working_target)
        self.parameters: list[Tensor] = list(self.online.parameters())

    def _views(self, flat: Tensor) -> list[Tensor]:
        pairs = zip(flat.split(self._sizes), self._network.parameters(), strict=True)
        return [part[: parameter.numel()].view(parameter.shape) for part, parameter in pairs]

    def _copy_on(self, flat: Tensor) -> Any:
        pairs = zip(self._network.parameters(), self._views(flat), strict=True)
        replacements = {id(parameter): nn.Parameter(view, requires_grad=False) for parameter, view in pairs}
        return copy.deepcopy(self._network, replacements)

    @torch.no_grad()
    def step(self, gradients: Sequence[Tensor]) -> None:
        """Apply `gradients`, one for each of `parameters`, averaged over the ranks. Then move the target."""
        torch._foreach_copy_(self._gradient_views, list(gradients))
        parallel.average([self._gradient])
        # The bias corrections are computed here, or the fused kernel would do so once for every weight.
        self._steps += 1
        first, second = (-torch.expm1(self._steps * math.log(beta)).float() for beta in BETAS)  # 1 - beta^n
        self._apply(self._state, self._gradient, self.hyper.learning_rate / first, second.sqrt(), self.hyper)

    def magnitudes(self) -> list[Tensor]:
        """The largest weight and second moment. An infinite moment freezes its weight without a NaN."""
        return [
            torch.linalg.vector_norm(flat, math.inf) for flat in (self._state.weights, self._state.square)
        ]

    def state_dict(self) -> dict[str, Any]:
        names = [name for name, _ in self._network.named_parameters()]
        state: dict[str, Any] = {"steps": self._steps}
        for part in ("weights", "mean", "square", "target"):
            if (flat := getattr(self._state, part)) is not None:
                state[part] = dict(zip(names, self._views(flat), strict=True))
        return state

    def load_state_dict(self, state: dict[str, Any]) -> None:
        own = self.state_dict()
        own.pop("steps").copy_(state["steps"])
        for part, views in own.items():
            for name, view in views.items():
                view.copy_(state[part][name])
        update_bf16_copies(self._state)
