"""Checks the GPU path against the CPU one, then times it beside PyTorch on the same card.

Run it with `python benchmarks/gpu.py [ROWS]`. It needs CuPy, PyTorch and pytest.
"""

import statistics
import sys
import time
from functools import partial
from pathlib import Path

import cupy
import pytest
import synthetic
import torch

import slopewise as sw


def median_time(call, repeats=7):
    times = []
    for _ in range(repeats + 1):
        torch.cuda.synchronize()
        began = time.perf_counter()
        result = call()
        torch.cuda.synchronize()
        times.append(time.perf_counter() - began)
    return statistics.median(times[1:]), result


def normal_equations(X, y):
    mean, level = X.mean(dim=0), y.mean()
    gram = X.T @ X - len(X) * torch.outer(mean, mean)
    coef = torch.linalg.solve(gram, y @ X - len(X) * level * mean)
    return coef, level - mean @ coef


def lstsq(X, y):
    solution = torch.linalg.lstsq(torch.column_stack([torch.ones_like(y), X]), y[:, None])[0]
    return solution[1:, 0], solution[0, 0]


def lbfgs(X, y, outputs, iterations):
    scale, mean = torch.std_mean(X, dim=0)
    Z = (X - mean).div_(scale)
    coef = torch.zeros(outputs, X.shape[1], dtype=X.dtype, device=X.device, requires_grad=True)
    bias = torch.zeros(outputs, dtype=X.dtype, device=X.device, requires_grad=True)
    optimizer = torch.optim.LBFGS(
        [coef, bias], max_iter=iterations, tolerance_grad=0, tolerance_change=0,
        line_search_fn="strong_wolfe",
    )  # fmt: skip

    def closure():
        optimizer.zero_grad()
        if outputs == 1:
            loss = torch.nn.functional.binary_cross_entropy_with_logits(Z @ coef[0] + bias, y)
        else:
            loss = torch.nn.functional.cross_entropy(torch.addmm(bias, Z, coef.T), y)
        loss.backward()
        return loss

    optimizer.step(closure)
    coef = coef.detach() / scale
    return coef, bias.detach() - coef @ mean


def compare(loss, rows, width):
    X, y = synthetic.problem(loss, rows, width, xp=cupy)
    tensors = torch.from_dlpack(X), torch.from_dlpack(y)
    ours, model = median_time(lambda: sw.fit(*tensors, loss=loss, se=None))
    with_errors, _ = median_time(lambda: sw.fit(*tensors, loss=loss), 3)
    best = synthetic.cost(loss, X, y, model.coef, model.intercept, cupy)

    def excess(result):
        return synthetic.cost(loss, X, y, *map(cupy.from_dlpack, result), cupy) / best - 1

    if loss == "squared":
        peers = {"normal equations": normal_equations, "lstsq": lstsq}
    else:  # the fewest iterations that come within 1e-6
        run = partial(lbfgs, outputs=10 if loss == "softmax" else 1)
        enough = next(n for n in range(4, 400, 2) if excess(run(*tensors, iterations=n)) < 1e-6)
        peers = {f"L-BFGS, {enough} iterations": partial(run, iterations=enough)}
    print(f"{loss}, {rows:,} x {width}: {ours * 1e3:.1f} ms; {with_errors * 1e3:.1f} ms with se")
    for name, peer in peers.items():
        try:
            theirs, result = median_time(partial(peer, *tensors), 3)
        except torch.linalg.LinAlgError:
            print(f"  {name}: fails at this size")
            continue
        print(f"  {name}: {theirs * 1e3:.1f} ms, {theirs / ours:.1f}x, excess {excess(result):.0e}")
        torch.cuda.empty_cache()


if __name__ == "__main__":
    print(torch.cuda.get_device_name())
    status = pytest.main(
        ["-q", "--tb=short", str(Path(__file__).parents[1] / "tests/data/test_gpu.py")]
    )
    rows = int(sys.argv[1]) if sys.argv[1:] else 10_000_000
    for loss, width in (("squared", 100), ("logistic", 100), ("softmax", 50)):
        compare(loss, rows, width)
        cupy.get_default_memory_pool().free_all_blocks()
    sys.exit(status)
