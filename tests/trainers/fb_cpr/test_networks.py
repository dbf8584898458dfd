import math

import pytest
import torch
from torch.nn.functional import layer_norm, mish
from torch.testing import assert_close

from seedrace.trainers.fb_cpr.layers import Linear, _EnsembleProduct
from seedrace.trainers.fb_cpr.networks import Ensemble, Select
from seedrace.trainers.fb_cpr.normalisers import ObservationNormaliser, RewardNormaliser
from seedrace.trainers.fb_cpr.settings import (
    Architecture,
    EnsembleShape,
    GroupNormaliser,
    ObservationNormalisers,
    RewardNormalisation,
)
from seedrace.trainers.fb_cpr.sizes import parameter_counts
from tests.support.fb_cpr import G1_SPACES, SPACES, fresh_networks, random_batch, small_settings


def test_full_size_networks_have_the_published_parameter_counts():
    assert parameter_counts(Architecture(), G1_SPACES, aux_critic=True) == {
        "f": 135_865_204,
        "critic": 134_820_214,
        "aux_critic": 134_820_214,
        "actor": 31_906_145,
        "discriminator": 2_905_089,
        "b": 201_472,
    }


@pytest.mark.parametrize("model", ["simple", "residual"])
def test_each_member_is_the_written_out_network_on_its_own_weights(model):
    shape = EnsembleShape(model=model, hidden_dim=6, hidden_layers=3, embedding_layers=4, num_parallel=3)
    network, generator = Ensemble(shape, SPACES, 4, 5), torch.Generator().manual_seed(0)
    for parameter in network.parameters():
        parameter.data.normal_(std=0.5, generator=generator)
    batch = random_batch(4, generator)

    def member(index):
        weights = (parameter[index] for parameter in network.parameters())

        def lin(x):
            return x @ next(weights).T + next(weights)

        def norm(x):
            return layer_norm(x, x.shape[-1:]) * next(weights) + next(weights)

        def block(x):
            return lin(x).relu() if model == "simple" else x + mish(lin(norm(x)))

        def embed(x):
            if model == "simple":
                return lin(block(block(norm(lin(x)).tanh()))).relu()
            return mish(lin(norm(block(mish(lin(norm(x)))))))  # 3 layers: hidden_layers, not embedding_layers

        x = torch.cat(
            [embed(torch.cat([batch.observation, other], 1)) for other in (batch.action, batch.z)], 1
        )
        x = block(block(block(x)))
        return lin(x if model == "simple" else norm(x))

    assert_close(
        network(batch.observation, batch.z, batch.action), torch.stack([member(k) for k in range(3)])
    )


def test_the_ensemble_product_has_true_and_contiguous_gradients():
    x, weight = (torch.rand(2, *shape, dtype=torch.float64, requires_grad=True) for shape in ((3, 4), (5, 4)))
    assert torch.autograd.gradcheck(_EnsembleProduct.apply, (x, weight))
    assert torch.autograd.grad(_EnsembleProduct.apply(x, weight).sum(), weight)[0].is_contiguous()


def test_weights_start_orthogonal_with_gain_root_two_in_ensembles_only():
    policy, networks = fresh_networks(small_settings())
    layers = [layer for layer in [*policy.modules(), *networks.modules()] if isinstance(layer, Linear)]
    for layer in layers:
        values = torch.linalg.svdvals(layer.weight.detach())
        assert_close(values, torch.full_like(values, math.sqrt(2) if layer.members else 1))
        assert not layer.bias.any()
        assert not layer.members or not torch.equal(*layer.weight)


def test_an_input_filter_takes_its_groups_in_its_own_order():
    assert Select(["last_action", "state"], SPACES)(torch.arange(7.0)).tolist() == [5, 6, 0, 1, 2]


def test_the_observation_normaliser_moves_by_each_groups_momentum():
    normaliser = ObservationNormaliser(
        ObservationNormalisers(normalizers={"state": GroupNormaliser(momentum=0.5)}), SPACES
    )
    normaliser.update(torch.tensor([[1.0] * 7, [5.0] * 7]))  # mean 3, unbiased variance 8
    assert_close(normaliser.mean, torch.tensor([1.5] * 3 + [0.03] * 4))
    assert_close(normaliser.variance, torch.tensor([4.5] * 3 + [1.07] * 4))
    expected = [0.5 / math.sqrt(4.50001)] * 3 + [1.97 / math.sqrt(1.07001)] * 2
    assert_close(normaliser(torch.full((1, 5), 2.0)), torch.tensor([expected]))


@pytest.mark.parametrize(("translate", "scale"), [(False, True), (True, False), (True, True), (False, False)])
def test_the_reward_normaliser_corrects_for_its_start_and_includes_the_batch(translate, scale):
    normaliser = RewardNormaliser(RewardNormalisation(translate=translate, scale=scale), torch.device("cpu"))
    normaliser.update_and_normalise(torch.tensor([1.0, 3.0]))
    reward = torch.tensor([0.0, 8.0])
    mean, square = (0.0099 * 2 + 0.01 * 4) / 0.0199, (0.0099 * 5 + 0.01 * 32) / 0.0199
    expected = (reward - mean * translate) / (math.sqrt(square - mean**2) if scale else 1)
    assert_close(normaliser.update_and_normalise(reward), expected)


@pytest.mark.parametrize(("bias_std", "blind"), [(0, True), (1, False)])
def test_b_starts_blind_to_scale_unless_its_first_bias_is_drawn(bias_std, blind):
    settings = small_settings()
    settings.model.archi.b.first_bias_std = bias_std
    policy, _ = fresh_networks(settings)
    states = torch.randn(8, SPACES.size, generator=torch.Generator().manual_seed(0))
    assert torch.allclose(policy.b(states), policy.b(3 * states), atol=1e-3) == blind
