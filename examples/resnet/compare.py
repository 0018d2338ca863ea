"""Holds the logits that `resnet --dump` wrote against PyTorch's, and times PyTorch on the same images."""

import argparse
import copy
import statistics
import sys
from itertools import pairwise

import timm
import torch
from safetensors.torch import load_file
from torch import nn

TOLERANCE = 1e-4


def folded(model: nn.Module) -> nn.Module:
    """A copy in which each batch norm is folded into the convolution before it, as in the example."""
    model = copy.deepcopy(model)
    for parent in list(model.modules()):
        for (first, conv), (second, norm) in pairwise(list(parent.named_children())):
            if isinstance(conv, nn.Conv2d) and isinstance(norm, nn.BatchNorm2d):
                setattr(parent, first, nn.utils.fuse_conv_bn_eval(conv, norm))
                setattr(parent, second, nn.Identity())
    return model


def milliseconds(model: nn.Module, images: torch.Tensor) -> float:
    """The median time of the model, replayed as a CUDA graph after cuDNN has chosen its kernels."""
    model(images)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        model(images)
    marks = [torch.cuda.Event(enable_timing=True) for _ in range(12)]
    for mark in marks:
        graph.replay()
        mark.record()
    torch.cuda.synchronize()
    return float(statistics.median(a.elapsed_time(b) for a, b in pairwise(marks)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", help="timm's name for it, such as resnet50")
    parser.add_argument("weights")
    parser.add_argument("dump")
    arguments = parser.parse_args()

    torch.set_grad_enabled(False)
    torch.backends.cudnn.benchmark = True
    model = timm.create_model(arguments.model).cuda().eval()
    model.load_state_dict(load_file(arguments.weights))
    dump = load_file(arguments.dump, device="cuda")
    images, last = dump["images"], torch.channels_last
    forms = [
        ("as timm has it", model, images),
        ("batch norm folded", folded(model), images),
        (
            "folded, channels last",
            folded(model).to(memory_format=last),
            images.to(memory_format=last),
        ),
    ]
    for precision, tf32 in [("TF32", True), ("strict FP32", False)]:
        torch.backends.cudnn.allow_tf32 = tf32
        for form, network, batch in forms:
            print(
                f"PyTorch, {precision}, {form}: {milliseconds(network, batch):.3f} ms"
            )
    logits = model(images)
    error = float((logits - dump["logits"]).abs().max() / logits.abs().max())
    print(f"The logits differ by {error:.1e} of the largest.")
    sys.exit(0 if error <= TOLERANCE else 1)


if __name__ == "__main__":
    main()
