"""The methods against float64 references that share no code with them."""

import copy
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import pywt
import timm
import torch
import torch.nn.functional as F
import torchvision
from torch import nn

from freqdg_core import DFF, FFC, BandDecomposition, dff_resnet, fade, graft, transforms
from freqdg_core.adversary import DomainClassifier, ramp, reverse_gradient
from freqdg_core.bands import TextbookDecomposition
from freqdg_core.bench.baseline import plain
from freqdg_core.convolution import convolve
from freqdg_core.ffc import Grafted
from freqdg_core.inference import freeze
from freqdg_core.resnet import ResNet
from freqdg_core.two_branch import TwoBranch

SIZES = [(8, 8), (7, 7), (12, 5), (5, 14), (2, 3), (1, 1), (1, 4)]
ABLATIONS = [{"mask": m} for m in ("instance", "instance-channel", "task", "task-channel", "none")]
ABLATIONS += [{"transform": t} for t in ("fft-chw", "haar", "db3", "none")] + [{"mask_on": "raw"}]


def doubles(*shape):
    return torch.randn(*shape, dtype=torch.float64)


def error(value, reference):
    return ((value.double() - reference).norm() / reference.norm()).item()


@pytest.mark.parametrize("size", SIZES)
@pytest.mark.parametrize(("transform", "axes"), [("fft", (2, 3)), ("fft-chw", (1, 2, 3))])
def test_fourier_transforms_match_numpy(size, transform, axes):
    x = doubles(2, 3, *size)
    expected = np.fft.rfftn(x.numpy(), axes=axes, norm="ortho")
    spectrum = transforms.forward(x, transform)
    np.testing.assert_allclose(spectrum, np.hstack([expected.real, expected.imag]), atol=1e-12)
    # After a ReLU it is no real map's spectrum, and the inverse must still be irfft2's.
    real, imaginary = spectrum.relu().chunk(2, 1)
    shape = [x.shape[axis] for axis in axes]
    back = np.fft.irfftn(real.numpy() + 1j * imaginary.numpy(), shape, axes, norm="ortho")
    np.testing.assert_allclose(
        transforms.inverse(spectrum.relu(), transform, size[1]), back, atol=1e-12
    )


@pytest.mark.parametrize("name", ["haar", "db3"])
def test_wavelets_match_pywavelets_and_invert(name):
    x = doubles(2, 3, 12, 8)
    low, (down, across, both) = pywt.dwt2(x.numpy(), name, "periodization")
    expected = np.block([[low, across], [down, both]])
    np.testing.assert_allclose(transforms.forward(x, name), expected, atol=1e-9)
    for size in SIZES:
        x = doubles(2, 3, *size)
        torch.testing.assert_close(
            transforms.inverse(transforms.forward(x, name), name, size[1]), x
        )


def numpy_conv(x, weight, stride=1):
    weight, k = weight.detach().numpy(), weight.shape[-1]
    padded = np.pad(x, [(0, 0), (0, 0), (k // 2,) * 2, (k // 2,) * 2])
    windows = np.lib.stride_tricks.sliding_window_view(padded, (k, k), (2, 3))
    return np.einsum("nchwij,ocij->nohw", windows[:, :, ::stride, ::stride], weight)


def numpy_embed(x, layers):
    y = numpy_conv(x, layers[0].weight)
    y = (y - y.mean((0, 2, 3), keepdims=True)) / np.sqrt(y.var((0, 2, 3), keepdims=True) + 1e-5)
    return np.maximum(y, 0)


def numpy_dff(x, module):
    spectrum = np.fft.rfft2(x, norm="ortho")
    z = numpy_embed(np.hstack([spectrum.real, spectrum.imag]), module.embed)
    z = z / (1 + np.exp(-numpy_conv(np.stack([z.mean(1), z.max(1)], 1), module.mask.conv.weight)))
    real, imaginary = np.split(z, 2, 1)
    return np.fft.irfft2(real + 1j * imaginary, x.shape[2:], norm="ortho")


@pytest.mark.parametrize("size", SIZES)
@pytest.mark.parametrize(("stride", "ratio"), [(1, 0.5), (2, 0.5), (2, 0.3), (1, 0.75)])
def test_block_is_equation_5(size, stride, ratio):
    block, x = FFC(10, 14, 3, stride, ratio, mask="instance").double(), doubles(3, 10, *size)
    local, rest = np.split(x.numpy(), [10 - int(10 * ratio)], 1)
    starts = [range(0, n, stride) for n in size]
    cells = [
        [rest[..., i : i + stride, j : j + stride].mean((2, 3)) for j in starts[1]]
        for i in starts[0]
    ]
    z = numpy_embed(np.transpose(cells, (2, 3, 0, 1)), block.spectral.reduce)
    y_global = numpy_conv(z + numpy_dff(z, block.spectral.filter), block.spectral.expand.weight)
    y_global += numpy_conv(local, block.local_to_global, stride)
    expected = np.hstack([numpy_conv(x.numpy(), block.to_local, stride), y_global])
    assert block(x).shape == nn.Conv2d(10, 14, 3, stride, 1)(x.float()).shape
    np.testing.assert_allclose(block(x).detach(), expected, atol=1e-9)


@pytest.mark.parametrize(
    "options", [*ABLATIONS, {"local_mask": True}, {"ratio": 1}, {"ratio": 0}], ids=str
)
def test_every_ablation_has_right_gradients_and_runs_in_bf16(options):
    block = FFC(4, 4, 3, 2, **{"mask": "instance", **options}).double()
    assert torch.autograd.gradcheck(block, doubles(2, 4, 5, 6).requires_grad_(), fast_mode=True)
    x = doubles(4, 4, 13, 10)
    expected = block(x)
    with torch.autocast("cpu", torch.bfloat16):
        assert error(block.float()(x.float()), expected) < 0.03
    assert error(block.bfloat16()(x.bfloat16()), expected) < 0.03


@pytest.mark.parametrize("kind", ["four-path", "grafted"])
@pytest.mark.parametrize(("bf16", "tolerance"), [(False, 1e-3), (True, 0.2)])
def test_fast_network_matches_plain_float64(kind, bf16, tolerance):
    model = dff_resnet(10, 5, width=16) if kind == "four-path" else graft(ResNet(10, 5, width=16))
    for module in model.modules():
        if isinstance(module, Grafted):
            module.spectral.expand.reset_parameters()
    model.eval()
    reference, x = plain(model).double(), doubles(8, 3, 70, 52)
    expected = reference(x)
    expected.square().sum().backward()
    with torch.autocast("cpu", torch.bfloat16, enabled=bf16):
        got = model.to(memory_format=torch.channels_last)(x.float())
    got.float().square().sum().backward()
    assert error(got, expected) < tolerance / 10
    assert error(freeze(model, x.device, bf16)(x), expected) < tolerance / 10
    wanted = {name.replace(".block.", "."): p.grad for name, p in reference.named_parameters()}
    for part in ("mask", "embed", "expand", "conv1"):
        names = [name for name in wanted if part in name]
        ours = torch.cat([model.get_parameter(name).grad.flatten() for name in names])
        assert error(ours, torch.cat([wanted[name].flatten() for name in names])) < tolerance


@pytest.mark.parametrize(("depth", "count", "units"), [(18, 11_214_600, 13), (50, 27_717_512, 40)])
def test_sizes_are_ffcs_plus_98_weights_a_mask(depth, count, units):
    with torch.device("meta"):
        model = dff_resnet(depth)
    assert sum(p.numel() for p in model.parameters()) == count + 98 * units


@pytest.mark.parametrize("side", [227, 200])
def test_odd_maps_at_stride_two(side):
    assert dff_resnet(18, 3, width=4)(torch.randn(2, 3, side, side)).shape == (2, 3)


def test_our_resnet_is_torchvisions():
    theirs, ours, x = (
        torchvision.models.resnet18().eval(),
        ResNet(18).eval(),
        torch.randn(1, 3, 65, 40),
    )
    ours.load_state_dict(theirs.state_dict())
    torch.testing.assert_close(ours(x), theirs(x), atol=1e-4, rtol=1e-4)


MODELS = {
    "torchvision": torchvision.models.resnet18,
    "grouped": lambda: torchvision.models.ResNet(
        torchvision.models.resnet.Bottleneck,
        [1, 1, 1, 1],
        groups=4,
        width_per_group=4,
        replace_stride_with_dilation=[False, False, True],
    ),
    "timm": lambda: timm.create_model("resnet10t"),
    "blurred": lambda: timm.create_model("resnetblur18"),
}


@pytest.mark.parametrize("name", MODELS)
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64, torch.bfloat16])
def test_graft_changes_no_output(name, dtype):
    model, x = MODELS[name]().to(dtype).eval(), torch.randn(1, 3, 45, 38, dtype=dtype)
    grafted = graft(model)
    assert any(isinstance(module, DFF) for module in grafted.modules())
    assert not any(isinstance(module, DFF) for module in model.modules())
    assert error(grafted(x), model(x).double()) < (0.02 if dtype == torch.bfloat16 else 1e-5)


@pytest.mark.parametrize("ratio", [0.5, 1])
def test_every_grafted_weight_learns(ratio):
    model = graft(ResNet(10, 3, width=8), ratio)
    optimizer = torch.optim.SGD(model.parameters(), 0.1)
    for _ in range(2):
        optimizer.zero_grad()
        F.cross_entropy(model(torch.randn(6, 3, 96, 96)), torch.arange(6) % 3).backward()
        optimizer.step()
    assert [name for name, p in model.named_parameters() if not p.grad.any()] == []


def test_a_finished_fade_is_the_four_path_block():
    grafted = Grafted(nn.Conv2d(8, 12, 3, 2, 1, bias=False), 0.5, fading=True)
    grafted.spectral.expand.reset_parameters()
    block, x = FFC(8, 12, 3, 2), torch.randn(2, 8, 9, 9)
    block.spectral = grafted.spectral
    block.to_local.data, block.local_to_global.data = (
        grafted.conv.weight[:6],
        grafted.conv.weight[6:, :4],
    )
    assert not torch.allclose(grafted(x), block(x), atol=1e-3)
    fade(grafted, 0)
    torch.testing.assert_close(grafted(x), block(x))
    torch.testing.assert_close(freeze(grafted, x.device, False)(x), block.eval()(x))


def test_graft_says_when_it_cannot():
    with pytest.raises(ValueError, match="no convolutions in stages"):
        graft(nn.Sequential(nn.Conv2d(3, 8, 3)))
    with pytest.raises(ValueError, match="already"):
        graft(graft(ResNet(10, width=4)))
    with pytest.raises(ValueError, match="mask must be one of"):
        DFF(4, mask="spatial")


def test_modules_copy_reload_and_compile():
    model, x = dff_resnet(10, 3, width=4).eval(), torch.randn(2, 3, 33, 40)
    with torch.inference_mode():
        expected = model(x)
    reloaded = dff_resnet(10, 3, width=4).eval()
    reloaded.load_state_dict(model.state_dict())
    assert torch.equal(reloaded(x), expected) and torch.equal(copy.deepcopy(model)(x), expected)
    reloaded(x).sum().backward()  # the bases were cached under inference_mode
    block = model.layer2[0].conv1
    compiled = torch.compile(block, fullgraph=True, backend="aot_eager")
    for size in ((9, 8), (12, 7)):
        x = torch.randn(2, 4, *size)
        torch.testing.assert_close(compiled(x), block(x))


@pytest.mark.parametrize("size", [(224, 224), (37, 50), (2, 1)])
@pytest.mark.parametrize("normalised", [True, False])
def test_bands_match_numpy(size, normalised):
    x = doubles(2, 3, *size)
    radius = 224 * np.hypot(*np.meshgrid(*map(np.fft.fftfreq, size), indexing="ij"))
    printed = zip((0, 7, 20, 40, 60, 92), (6, 8, 20, 20, 20, 44), strict=True)
    gains = np.array(
        [np.exp(-((radius - c) ** 2) / (2 * (w / 2.354820045) ** 2)) for c, w in printed]
    )
    gains = gains / gains.sum(0) if normalised else gains
    passed, stopped = BandDecomposition(normalised=normalised)(x)
    np.testing.assert_allclose(
        passed, np.fft.ifft2(np.fft.fft2(x.numpy()) * gains[:, None, None]).real, atol=1e-8
    )
    torch.testing.assert_close(passed + stopped, x.expand_as(passed))  # Eq. 1
    if normalised:
        torch.testing.assert_close(passed.sum(0), x)  # Eq. 4
        torch.testing.assert_close(stopped.sum(0) / 5, x)  # Eq. 5


def test_textbook_filters_pass_their_centres_and_only_the_first_keeps_the_mean():
    decompose = TextbookDecomposition()
    for k, (centre, width) in enumerate(decompose.bands):
        # The roots of r^2 - centre^2 = ±r width, where the gain is 1/e.
        upper = (width + np.hypot(width, 2 * centre)) / 2
        radii = torch.tensor([centre, upper, upper - width if centre else upper])
        assert decompose.response(radii)[k].tolist() == pytest.approx([1, 1 / np.e, 1 / np.e], 1e-5)
    passed, _ = decompose(torch.ones(1, 1, 9, 8))
    assert passed.mean((1, 2, 3, 4)).tolist() == pytest.approx([1, 0, 0, 0, 0, 0], abs=1e-6)


def test_sampled_bands_gradients_and_bf16():
    x, decompose = doubles(2, 1, 16, 11), BandDecomposition()
    everything = decompose(x)[0]
    torch.testing.assert_close(decompose(x, torch.tensor([4, 2]))[0][0], everything[[4, 2], [0, 1]])
    assert error(decompose(x.bfloat16())[0], everything) < 0.01
    assert torch.autograd.gradcheck(decompose, x.requires_grad_(), fast_mode=True)


@pytest.mark.parametrize("shared", [True, False])
def test_fd_loss_is_equation_6(shared):
    model = TwoBranch(nn.Linear(5, 4), nn.Linear(5, 4), 4, 3)
    passed, stopped, y = torch.randn(7, 2, 5), torch.randn(7, 2, 5), torch.tensor([2, 0])
    total = 0
    for view in range(7):
        for i in range(2):
            a, b = model.passing(passed[view, i]), model.stopping(stopped[view, i])
            total -= model.classifier(torch.cat([a, b])).softmax(0)[y[i]].log()
            total += 5 * (1 - a @ b / a.norm() / b.norm()) * (view > 0)
    torch.testing.assert_close(model.loss(passed, stopped, y, 5, shared), total / 14)


def test_gradient_reversal():
    x = doubles(4, 6).requires_grad_()
    assert torch.equal(reverse_gradient(x, 0.3), x)
    adversary = DomainClassifier(6, 3).double()
    (forwards,) = torch.autograd.grad(adversary.mlp(x).square().sum(), x)
    (backwards,) = torch.autograd.grad(adversary(x, 0.3).square().sum(), x)
    torch.testing.assert_close(backwards, -0.3 * forwards)
    assert (ramp(0), ramp(0.2)) == (0, pytest.approx(np.tanh(1)))


def narrow_gradient_errors():
    for width in (4, 8):
        plain = ResNet(10, 5, width)
        for model in (
            plain,
            dff_resnet(10, 5, width=width),
            graft(plain, where="paper", fading=True),
        ):
            model.to(memory_format=torch.channels_last).eval()
            x, gradients = torch.randn(32, 3, 48, 48), []
            for dtype in (torch.float32, torch.float64):  # oneDNN has no float64
                weights = [
                    weight for weight in model.to(dtype).parameters() if weight.requires_grad
                ]
                found = torch.autograd.grad(model(x.to(dtype)).square().sum(), weights)
                gradients.append(torch.cat([part.flatten() for part in found]))
            yield ((gradients[0] - gradients[1]).norm() / gradients[1].norm()).item()


@pytest.mark.parametrize("vectors", ["AVX2", "ALL"])
def test_narrow_networks_have_right_gradients_on_any_cpu(vectors):
    code = (
        "import torch, test_methods as t; torch.manual_seed(0); print(*t.narrow_gradient_errors())"
    )
    printed = subprocess.check_output(
        [sys.executable, "-c", code],
        cwd=Path(__file__).parent,
        env=os.environ | {"ONEDNN_MAX_CPU_ISA": vectors, "OMP_NUM_THREADS": "1"},
        timeout=300,
    )
    assert [float(error) for error in printed.split()] == pytest.approx([0] * 6, abs=1e-2)


@pytest.mark.parametrize("size", [(6, 6), (7, 10)])
def test_a_narrow_strided_convolution_is_torchs(size):
    x, weight, bias = torch.randn(2, 4, *size), torch.randn(8, 4, 1, 1), torch.randn(8)
    torch.testing.assert_close(convolve(x, weight, bias, 2), torch.conv2d(x, weight, bias, 2))
